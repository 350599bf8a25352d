//! The built binary, against a real broker and Pulsar's official clients. `scripts/test` runs the ignored tests too.

mod bus_faults;
mod command_line;
mod dead_letters;
mod entries;
mod guarantees;
mod patterns;
mod payloads;
mod preview;
mod rig;
mod roles;
mod secured;
