//! The store under crashes, power cuts, full and stalled disks, and damage.

mod apiserver;
mod crashes;
mod disk;
mod load;
mod refusals;
mod sick_disks;
