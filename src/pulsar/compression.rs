//! Pulsar's four codecs.

use std::{error::Error, io::Read};

use pulsar::proto::CompressionType;

/// Makes exactly `size` bytes, which the caller has bounded.
pub fn decompress(codec: i32, data: &[u8], size: usize) -> Result<Vec<u8>, Box<dyn Error>> {
    let mut plain = vec![0; size];
    let made = match CompressionType::try_from(codec)? {
        CompressionType::None => return Ok(data.into()),
        CompressionType::Lz4 => lz4_flex::block::decompress_into(data, &mut plain)?,
        // Java flushes its stream and never finishes it, so reading to the end would fail.
        CompressionType::Zlib => flate2::bufread::ZlibDecoder::new(data).read_exact(&mut plain).map(|()| size)?,
        CompressionType::Zstd => zstd::bulk::decompress_to_buffer(data, &mut plain)?,
        CompressionType::Snappy => snap::raw::Decoder::new().decompress(data, &mut plain)?,
    };
    if made != size {
        return Err(format!("it holds {made} bytes and claims {size}").into());
    }
    Ok(plain)
}
