//! What `report` and `export` make of runs: statistics, forks, shards and the page.

mod browser;
#[path = "../judge/cast.rs"]
mod cast;
mod files;
mod forks;
mod shards;
mod statistics;
mod support;
