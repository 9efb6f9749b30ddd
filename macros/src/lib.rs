//! The declaration macros of Onefold. Use them through the `onefold` crate, which documents them.
//!
//! Each macro parses, validates and expands in that order. It reports every mistake in one pass, and still emits
//! the author's item, so that one mistake does not cause a cascade of errors elsewhere.

mod approval;
mod automation;
mod boxed;
mod entity;
mod enumeration;
mod limits;
mod mistakes;
mod names;
mod operation;
mod options;
mod payload;
mod rule;
mod syntax;
#[cfg(test)]
mod tests;

use proc_macro::TokenStream;

#[proc_macro_attribute]
pub fn entity(options: TokenStream, item: TokenStream) -> TokenStream {
    entity::expand(options.into(), item.into()).into()
}

#[proc_macro_attribute]
pub fn enumeration(options: TokenStream, item: TokenStream) -> TokenStream {
    enumeration::expand(options.into(), item.into()).into()
}

#[proc_macro_attribute]
pub fn input(options: TokenStream, item: TokenStream) -> TokenStream {
    payload::expand(payload::Direction::Input, options.into(), item.into()).into()
}

#[proc_macro_attribute]
pub fn output(options: TokenStream, item: TokenStream) -> TokenStream {
    payload::expand(payload::Direction::Output, options.into(), item.into()).into()
}

#[proc_macro_attribute]
pub fn operation(options: TokenStream, item: TokenStream) -> TokenStream {
    operation::expand(options.into(), item.into()).into()
}

/// For the runtime alone: puts the future of an `async fn` in a box, so that a `dyn` trait can have the function, and
/// its callers' futures stay small.
///
/// All its references get one lifetime. `async-trait` relates several in a `where` clause, under which the compiler
/// proves each future `Send` from scratch: that took half of the time to check the runtime.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn boxed(_: TokenStream, item: TokenStream) -> TokenStream {
    boxed::expand(item.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}
