//! Capability links: a secret in a URL that lets whoever has it move one file, as the link's maker.

mod link;
mod tools;

pub use link::{AgentLinks, Link, LinkPurpose, LinkTerms, link_key, make_link};
