//! Compiles and runs the Rust examples of the manual, as doctests.

#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/agents.md")]
#[doc = include_str!("../docs/automation.md")]
#[doc = include_str!("../docs/declarations.md")]
#[doc = include_str!("../docs/deployment.md")]
#[doc = include_str!("../docs/existing.md")]
#[doc = include_str!("../docs/files.md")]
#[doc = include_str!("../docs/migrations.md")]
#[doc = include_str!("../docs/operations.md")]
#[doc = include_str!("../docs/rules.md")]
#[doc = include_str!("../docs/runs.md")]
#[doc = include_str!("../docs/search.md")]
#[doc = include_str!("../docs/tutorial.md")]
struct Pages;
