//! Protocol in, protocol out. A surface holds no rule and no SQL.

pub mod console;
pub mod contract;
#[cfg(feature = "swagger-ui")]
pub mod docs;
pub mod health;
pub mod http;
pub mod links;
pub mod mcp;
pub mod oauth;
pub mod pages;
pub mod rest;
pub mod tool_call;
