mod kinds;
mod layouts;
mod sub_paths;

use proptest::test_runner::{Config, RngSeed};

fn repeatable() -> Config {
    Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
