//! Triggers, with a stub as the function. `conformance/clients` has the real runtimes.

mod calls;
mod drill;
mod formats;
mod function;
mod mappings;
