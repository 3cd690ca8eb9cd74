//! The capsule with a real guest in a real sandbox. The guest is this program, started again.

#![cfg(test)]

mod calls;
mod failures;
mod fixture;
mod gate;
mod hostile;
