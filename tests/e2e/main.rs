//! The built binary, against a real broker and Pulsar's official clients. `scripts/test` runs the ignored tests too.

mod broker_faults;
mod bus_faults;
mod chaos;
mod check;
mod clusters;
mod command_line;
mod dead_letters;
mod enrichment;
mod entries;
mod guarantees;
mod hand_over;
mod matching;
mod order;
mod patterns;
mod payloads;
mod preview;
mod redrive;
mod replay;
mod rig;
mod roles;
mod routes;
mod secured;
