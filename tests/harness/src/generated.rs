//! Files that are made from the code. With `UPDATE=1`, a test rewrites them instead of failing.

use std::{env, fs, sync::Mutex};

use crate::process::asset;

fn compare(file: &str, expected: impl FnOnce(&str) -> String) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let (_turn, path) = (ONE_AT_A_TIME.lock(), asset("../..").join(file));
    let found = fs::read_to_string(&path).unwrap_or_default();
    let expected = expected(&found);
    if found != expected {
        assert!(env::var_os("UPDATE").is_some(), "{file} is out of date: run this test with UPDATE=1");
        fs::write(path, expected).unwrap();
    }
}

pub fn assert_generated(file: &str, text: &str) {
    compare(file, |_| text.into());
}

/// For the part of a page between `<!-- generated: NAME -->` and `<!-- end -->`.
pub fn assert_section(file: &str, name: &str, text: &str) {
    compare(file, |page| {
        let start = format!("<!-- generated: {name} -->\n");
        let (before, rest) = page.split_once(&start).unwrap_or_else(|| panic!("{file} lacks {start}"));
        format!("{before}{start}{text}{}", &rest[rest.find("<!-- end -->").unwrap()..])
    });
}
