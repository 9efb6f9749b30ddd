//! Fuzzes the parser that `PARSER` names. A panic counts through the 500 that it causes, since the server catches some
//! on purpose.
#![no_main]

mod parsers;

use std::{fs, sync::LazyLock};

use parsers::{Bench, Parser};
use tokio::runtime::{Builder, Runtime};

static STAGE: LazyLock<(Runtime, Bench, Parser)> = LazyLock::new(|| {
    let name = std::env::var("PARSER").unwrap_or_default();
    let parser = Parser::ALL.into_iter().find(|parser| format!("{parser:?}").eq_ignore_ascii_case(&name));
    let parser = parser.unwrap_or_else(|| panic!("PARSER must be one of {:?}", Parser::ALL));
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let bench = runtime.block_on(Bench::new());
    if let Some(corpus) = std::env::args().skip(1).find(|argument| fs::metadata(argument).is_ok_and(|it| it.is_dir())) {
        for (at, seed) in runtime.block_on(bench.seeds(parser)).into_iter().enumerate() {
            fs::write(format!("{corpus}/seed-{at}"), seed).unwrap();
        }
    }
    drop(std::panic::take_hook());
    (runtime, bench, parser)
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&STAGE); }, |input: &[u8]| {
    let (runtime, bench, parser) = &*STAGE;
    let status = runtime.block_on(bench.status(*parser, input));
    assert!(status < 500, "it was answered with {status}");
});
