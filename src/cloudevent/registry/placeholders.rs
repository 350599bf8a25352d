//! Values such as `/shops/{shop}/orders`. A placeholder matches anything, and a repeated one the same text.

/// Several placeholders can split a long text in very many ways. Past this many tries, it does not fit.
const MOST_TRIES: usize = 100_000;

pub enum Piece {
    Text(String),
    Placeholder(String),
}

pub fn parse(mut rest: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    while let Some((before, (name, after))) = rest.split_once('{').and_then(|(a, b)| Some((a, b.split_once('}')?))) {
        pieces.extend([Piece::Text(before.into()), Piece::Placeholder(name.into())]);
        rest = after;
    }
    pieces.extend((!rest.is_empty()).then(|| Piece::Text(rest.into())));
    pieces
}

type Pair<'a> = (&'a [Piece], &'a str);

pub fn all_fit(pairs: &[Pair<'_>]) -> bool {
    Search { bound: Vec::new(), tries: 0 }.fits((&[], ""), pairs)
}

struct Search<'a> {
    bound: Vec<(&'a str, &'a str)>,
    tries: usize,
}

impl<'a> Search<'a> {
    fn fits(&mut self, (pieces, text): Pair<'a>, later: &[Pair<'a>]) -> bool {
        let (expected, rest) = match pieces {
            [] => return text.is_empty() && later.split_first().is_none_or(|(next, later)| self.fits(*next, later)),
            [Piece::Text(expected), rest @ ..] => (expected.as_str(), rest),
            [Piece::Placeholder(name), rest @ ..] => match self.bound.iter().find(|(bound, _)| bound == name) {
                Some((_, value)) => (*value, rest),
                None => return self.bind(name, (rest, text), later),
            },
        };
        text.strip_prefix(expected).is_some_and(|text| self.fits((rest, text), later))
    }

    fn bind(&mut self, name: &'a str, (rest, text): Pair<'a>, later: &[Pair<'a>]) -> bool {
        let shortest = if rest.is_empty() { text.len() } else { 0 };
        for (value, after) in (shortest..=text.len()).filter_map(|end| text.split_at_checked(end)) {
            self.tries += 1;
            if self.tries > MOST_TRIES {
                break;
            }
            self.bound.push((name, value));
            if self.fits((rest, after), later) {
                return true;
            }
            self.bound.pop();
        }
        false
    }
}
