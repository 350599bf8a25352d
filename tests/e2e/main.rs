//! The built binary, against a real broker and Pulsar's official clients. `scripts/test` runs the ignored tests too.

mod alibaba;
mod aws;
mod broker_faults;
mod bus_faults;
mod chaos;
mod check;
mod cloud_events;
mod clusters;
mod command_line;
mod conformance;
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
