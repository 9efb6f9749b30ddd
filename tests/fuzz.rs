//! The fuzzer's seeds reach the parsers, and what it has found stays mended.

#[path = "../fuzz/parsers.rs"]
mod parsers;

use parsers::{Bench, Parser};

#[tokio::test]
async fn each_seed_is_accepted_and_no_start_of_one_fails_the_server() {
    let bench = Bench::new().await;
    for parser in Parser::ALL {
        for seed in bench.seeds(parser).await {
            assert_eq!(bench.status(parser, &seed).await, 200, "{parser:?}: {}", String::from_utf8_lossy(&seed));
            for end in (0..seed.len()).step_by(seed.len() / 40 + 1) {
                assert!(
                    bench.status(parser, &seed[..end]).await < 500,
                    "{parser:?}: {}",
                    String::from_utf8_lossy(&seed[..end])
                );
            }
        }
    }
}

#[tokio::test]
async fn what_was_found_gets_an_answer() {
    let bench = Bench::new().await;
    let signed = |signs| format!("sum({}price)", "-".repeat(signs)).into_bytes();
    let found = [(Parser::Expressions, signed(30), 200), (Parser::Expressions, signed(290), 422)];
    for (parser, input, status) in found {
        assert_eq!(bench.status(parser, &input).await, status, "{}", String::from_utf8_lossy(&input));
    }
}
