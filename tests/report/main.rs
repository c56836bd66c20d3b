//! What `report` and `export` make of runs: statistics, forks, shards and the page.

mod browser;
mod files;
mod forks;
mod shards;
mod statistics;
mod support;
