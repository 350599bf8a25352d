//! The one function of `protobuf-src` that the `pulsar` crate's build script calls.

pub fn protoc() -> std::path::PathBuf {
    protoc_bin_vendored::protoc_bin_path().expect("no prebuilt protoc for this platform")
}
