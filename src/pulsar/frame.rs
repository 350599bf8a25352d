//! Frames on the wire. The `pulsar` crate's decoder fails a whole connection for one corrupt entry, so this one leaves
//! a frame's payload unread.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use prost::Message as _;
use pulsar::{
    message::{Codec, Message, Payload},
    proto::{BaseCommand, CommandMessage},
};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::codec::Encoder;

/// Builds a `BaseCommand` from its type, the field that goes with that, and the command.
macro_rules! command {
    ($type:ident, $field:ident: $command:expr) => {
        pulsar::proto::BaseCommand {
            r#type: pulsar::proto::base_command::Type::$type.into(),
            $field: Some($command),
            ..Default::default()
        }
    };
}
pub(super) use command;

pub fn encode(command: BaseCommand, payload: Option<Payload>) -> Bytes {
    let mut frame = BytesMut::new();
    Codec.encode(Message { command, payload }, &mut frame).expect("the buffer grows as needed");
    frame.freeze()
}

pub async fn read_size(socket: &mut (impl AsyncRead + Unpin), limit: usize) -> io::Result<usize> {
    let size = socket.read_u32().await? as usize;
    if size > limit {
        return Err(io::Error::other("the answer is not in Pulsar's binary protocol, whose usual port is 6650"));
    }
    Ok(size)
}

pub async fn read_body(socket: &mut (impl AsyncRead + Unpin), size: usize) -> io::Result<Bytes> {
    let mut body = vec![0; size];
    socket.read_exact(&mut body).await?;
    Ok(body.into())
}

/// Nearly every frame is a message, and a `BaseCommand` has a field for every command there is.
pub enum Command {
    Message(CommandMessage),
    Other(Box<BaseCommand>),
}

#[derive(prost::Message)]
struct OnlyMessage {
    #[prost(message, optional, tag = "9")]
    message: Option<CommandMessage>,
}

/// Takes the command off a frame's body, and leaves the payload.
pub fn take_command(body: &mut Bytes) -> io::Result<Command> {
    let encoded = take_sized(&mut &**body).ok_or(io::ErrorKind::InvalidData)?;
    let command = match OnlyMessage::decode(encoded)?.message {
        Some(message) => Command::Message(message),
        None => Command::Other(BaseCommand::decode(encoded)?.into()),
    };
    body.advance(size_of::<u32>() + encoded.len());
    Ok(command)
}

/// Takes the checksum, if there is one, off a payload, and tells whether the rest is intact.
pub fn take_checksum(payload: &mut Bytes) -> bool {
    const MAGIC: [u8; 2] = [0x0e, 0x01];
    if !payload.starts_with(&MAGIC) {
        return true;
    }
    payload.advance(MAGIC.len());
    payload.try_get_u32().is_ok_and(|checksum| checksum == crc32c::crc32c(payload))
}

/// Takes a four-byte size and that many bytes.
pub fn take_sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let size = bytes.try_get_u32().ok()? as usize;
    bytes.split_off(..size)
}
