//! `#[boxed]`, for the runtime's own functions.

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{
    ReturnType, TraitItemFn, Visibility,
    parse::{ParseStream, Parser},
};

/// Names every lifetime that the parameters leave out.
fn with_one_lifetime(tokens: TokenStream) -> TokenStream {
    let (mut named, mut tokens) = (TokenStream::new(), tokens.into_iter().peekable());
    let is = |token: &TokenTree, mark| matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark);
    while let Some(token) = tokens.next() {
        named.extend(match &token {
            TokenTree::Group(group) => {
                Group::new(group.delimiter(), with_one_lifetime(group.stream())).into_token_stream()
            }
            _ if is(&token, '&') && !tokens.peek().is_some_and(|next| is(next, '\'')) => quote!(&'future),
            _ if is(&token, '\'') && tokens.next_if(|next| next.to_string() == "_").is_some() => quote!('future),
            _ => token.into(),
        });
    }
    named
}

pub fn expand(item: TokenStream) -> syn::Result<TokenStream> {
    let parts = |input: ParseStream| {
        Ok((input.call(syn::Attribute::parse_outer)?, input.parse::<Visibility>()?, input.parse::<TraitItemFn>()?))
    };
    let (attributes, visibility, TraitItemFn { sig, default, .. }) = parts.parse2(item)?;
    let (name, inputs) = (sig.ident, with_one_lifetime(sig.inputs.into_token_stream()));
    let output = match sig.output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, output) => output.into_token_stream(),
    };
    let body = default.map_or(quote!(;), |body| quote!({ Box::pin(async move #body) }));
    Ok(quote! {
        #(#attributes)*
        #visibility fn #name<'future>(#inputs) -> ::futures_util::future::BoxFuture<'future, #output> #body
    })
}
