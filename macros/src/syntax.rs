//! Small questions about Rust syntax that several macros ask.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Attribute, Expr, ExprLit, GenericArgument, Ident, Lit, Member, PathArguments, Type, UnOp};

use crate::mistakes::Mistakes;

/// Removes every `#[name(…)]`, and gives what each had in its parentheses.
pub fn take_attributes(attributes: &mut Vec<Attribute>, name: &str, mistakes: &mut Mistakes) -> Vec<TokenStream> {
    let taken = attributes.extract_if(.., |attribute| attribute.path().is_ident(name));
    taken.filter_map(|attribute| mistakes.keep(attribute.meta.require_list().map(|list| list.tokens.clone()))).collect()
}

pub fn as_ident(expr: &Expr) -> Option<&Ident> {
    if let Expr::Path(path) = expr { path.path.get_ident() } else { None }
}

fn last_segment(ty: &Type) -> Option<&syn::PathSegment> {
    match ty {
        Type::Path(path) => path.path.segments.last(),
        Type::Group(group) => last_segment(&group.elem),
        _ => None,
    }
}

/// Whether the type is written with one of these names, whatever its path and arguments.
pub fn is_named(ty: &Type, names: &[&str]) -> bool {
    last_segment(ty).is_some_and(|segment| names.iter().any(|name| segment.ident == name))
}

/// The `T` of `wrapper<T>`.
pub fn inside<'a>(ty: &'a Type, wrapper: &str) -> Option<&'a Type> {
    let segment = last_segment(ty).filter(|segment| segment.ident == wrapper)?;
    let PathArguments::AngleBracketed(arguments) = &segment.arguments else { return None };
    if let GenericArgument::Type(inner) = arguments.args.first()? { Some(inner) } else { None }
}

/// An expression for the JSON form of a literal, or `None` for any other expression.
pub fn json_literal(expr: &Expr) -> Option<TokenStream> {
    let (sign, literal) = match expr {
        Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => (quote!(-), &*unary.expr),
        _ => (quote!(), expr),
    };
    let Expr::Lit(ExprLit { lit, .. }) = literal else { return None };
    let value = match lit {
        Lit::Int(_) => quote!({ let number: i64 = #sign #lit; number }),
        Lit::Float(_) | Lit::Str(_) | Lit::Bool(_) => expr.to_token_stream(),
        _ => return None,
    };
    Some(quote!(::onefold::serde_json::Value::from(#value)))
}

/// `Some(value)` or `None`, as an expression.
pub fn optional(value: Option<impl ToTokens>) -> TokenStream {
    value.map_or_else(|| quote!(::core::option::Option::None), |value| quote!(::core::option::Option::Some(#value)))
}

/// An expression for the wire form of a default of type `ty`: a literal, `now`, `today`, or any Rust expression.
pub fn wire_value(expr: &Expr, ty: &Type) -> TokenStream {
    match as_ident(expr).map(Ident::to_string).as_deref() {
        Some("now") => quote!(::onefold::__private::now()),
        Some("today") => quote!(::onefold::__private::today()),
        _ => json_literal(expr).unwrap_or_else(|| quote!(<#ty as ::onefold::__private::FieldType>::into_wire(#expr))),
    }
}

/// The names of `a.b.c`.
pub fn dotted(expr: &Expr) -> Option<Vec<&Ident>> {
    match expr {
        Expr::Field(field) => {
            let Member::Named(name) = &field.member else { return None };
            dotted(&field.base).map(|names| [names, vec![name]].concat())
        }
        _ => as_ident(expr).map(|name| vec![name]),
    }
}
