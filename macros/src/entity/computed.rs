//! Lowers a computed field's expression: to the callers' language, and to code by which the compiler checks it.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{BinOp, Block, Expr, ExprBinary, ExprMethodCall, Ident, Lit, Stmt, UnOp, ext::IdentExt, spanned::Spanned};

use super::ast::{Entity, Field};
use crate::{
    mistakes::Mistakes,
    syntax::{as_ident, dotted, inside},
};

const FORMS: &str = "an expression is made of fields, paths and literals, `+ - * /`, comparisons, `&& || !`, \
                     `if … { … } else { … }`, `now()`, `today()` and `relation.count()`";
const METHODS: [&str; 9] = ["count", "count_distinct", "sum", "avg", "min", "max", "exists", "is_none", "is_some"];

/// FNV-1a, since a constant of a trait cannot be a text.
fn hash(name: &str) -> u64 {
    name.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// Tells the compiler of the names that any entity's expressions may use.
pub fn members(entity: &Entity) -> TokenStream {
    let (own, added) = (entity.ident.to_token_stream(), entity.added_fields());
    let declared = entity.fields.iter().chain(&entity.computed).map(|field| (field.name.as_str(), field.value_type()));
    let fields = declared.chain(added.iter().map(|(name, _, ty)| (*name, inside(ty, "Option").unwrap_or(ty))));
    let mut members: Vec<_> = fields.map(|(name, ty)| (own.clone(), name.to_owned(), quote!(__Holding<#ty>))).collect();
    members.extend(entity.options.has("tenant").then(|| (own.clone(), "tenant".into(), quote!(::onefold::Tenant))));
    for field in &entity.fields {
        let Some((name, target)) = field.relation() else { continue };
        members.push((own.clone(), name, target.to_token_stream()));
        let inverse = field.options.value("inverse").and_then(as_ident);
        members.extend(inverse.map(|name| (target.to_token_stream(), name.unraw().to_string(), own.clone())));
    }
    let members = members.into_iter().map(|(holder, name, member)| {
        let name = hash(&name);
        quote!(#[diagnostic::do_not_recommend] impl __Has<#member, #name> for #holder {})
    });
    quote!(const _: () = { use ::onefold::__private::classes::{Has as __Has, Holding as __Holding}; #(#members)* };)
}

/// An expression for the field's descriptor.
pub fn expand(entity: &Entity, field: &Field, mistakes: &mut Mistakes) -> Option<TokenStream> {
    let (Field { name, description, .. }, ident, ty) = (field, &entity.ident, field.value_type());
    let expression = field.options.value("computed")?;
    let mut lowering = Lowering { constants: Vec::new(), mistakes };
    let Part { text, check } = lowering.part(expression);
    let (constants, nullable) = (lowering.constants, field.is_nullable());
    let result = quote_spanned!(ty.span()=> c::same(c::value(c::of::<c::Holding<#ty>>()), result));
    Some(quote!({
        use rt::classes as c;
        #[allow(unused_variables)]
        let _ = |record: c::Of<#ident>| {
            let result = #check;
            #result
        };
        rt::Field {
            description: #description,
            nullable: #nullable,
            source: rt::Source::Runtime,
            computed: Some(::std::format!(#text, #(rt::FieldType::into_wire(#constants)),*)),
            ..rt::field::<#ty>(#name)
        }
    }))
}

pub struct Part {
    /// A format string, with a place for each constant.
    pub text: String,
    pub check: TokenStream,
}

struct Lowering<'a> {
    constants: Vec<Expr>,
    mistakes: &'a mut Mistakes,
}

/// What a path names, starting from the `record` at hand.
pub fn walk(names: &[&Ident]) -> Part {
    let texts: Vec<_> = names.iter().map(|name| name.unraw().to_string()).collect();
    let record = Ident::new("record", Span::call_site());
    let check = names.iter().zip(&texts).fold(quote!(#record), |holder, (name, text)| {
        let hash = hash(text);
        quote_spanned!(name.span()=> c::member::<#hash, _, _>(#holder))
    });
    Part { text: texts.join("."), check }
}

fn of_class(class: &TokenStream, part: &Part, at: Span) -> TokenStream {
    let check = &part.check;
    quote_spanned!(at=> c::same(c::of::<#class>(), #check))
}

impl Lowering<'_> {
    fn wrong(&mut self, at: impl ToTokens, message: &str) -> Part {
        self.mistakes.add(at, message);
        Part { text: String::new(), check: quote!() }
    }

    fn part(&mut self, expr: &Expr) -> Part {
        let at = expr.span();
        let (text, check) = match expr {
            Expr::Group(inner) => return self.part(&inner.expr),
            Expr::Binary(binary) => return self.binary(binary),
            Expr::MethodCall(call) => return self.method(call),
            Expr::Paren(inner) => {
                let Part { text, check } = self.part(&inner.expr);
                (format!("({text})"), check)
            }
            Expr::Unary(unary) => match (unary.op, self.part(&unary.expr)) {
                (UnOp::Not(_), inner) => (format!("(not {})", inner.text), of_class(&quote!(bool), &inner, at)),
                (UnOp::Neg(_), inner) => (format!("-{}", inner.text), of_class(&quote!(c::Number), &inner, at)),
                _ => return self.wrong(expr, FORMS),
            },
            Expr::Lit(literal) => match &literal.lit {
                Lit::Int(number) => (number.base10_digits().into(), quote!(c::of::<c::Number>())),
                Lit::Float(number) => (number.base10_digits().into(), quote!(c::of::<c::Number>())),
                Lit::Bool(flag) => (flag.value.to_string(), quote!(c::of::<bool>())),
                Lit::Str(text) => {
                    let text = text.value().replace('\'', "''").replace('{', "{{").replace('}', "}}");
                    (format!("'{text}'"), quote!(c::of::<c::Text>()))
                }
                _ => return self.wrong(expr, FORMS),
            },
            Expr::Call(call) => match (as_ident(&call.func).map(Ident::to_string).as_deref(), call.args.len()) {
                (Some("now"), 0) => ("now()".into(), quote!(c::of::<::onefold::Timestamp>())),
                (Some("today"), 0) => ("today()".into(), quote!(c::of::<::onefold::Date>())),
                _ => return self.wrong(expr, FORMS),
            },
            Expr::Block(block) => return self.block(&block.block),
            Expr::If(choice) => {
                let (cond, then) = (self.part(&choice.cond), self.block(&choice.then_branch));
                let otherwise = choice.else_branch.as_ref().map(|(_, otherwise)| self.part(otherwise));
                let rest = otherwise.as_ref().map(|part| format!(", {}", part.text)).unwrap_or_default();
                let (holds, first) = (of_class(&quote!(bool), &cond, choice.cond.span()), &then.check);
                let second = otherwise.map_or(quote!(c::of()), |part| part.check);
                (
                    format!("if({}, {}{rest})", cond.text, then.text),
                    quote_spanned!(at=> { #holds; c::same(#first, #second) }),
                )
            }
            _ => match (dotted(expr), expr) {
                (Some(names), _) => {
                    let Part { text, check } = walk(&names);
                    (text, quote_spanned!(at=> c::value(#check)))
                }
                (None, Expr::Path(_)) => {
                    self.constants.push(expr.clone());
                    ("{}".into(), quote_spanned!(at=> c::constant(&#expr)))
                }
                _ => return self.wrong(expr, FORMS),
            },
        };
        Part { text, check }
    }

    fn block(&mut self, block: &Block) -> Part {
        match block.stmts.as_slice() {
            [Stmt::Expr(only, None)] => self.part(only),
            _ => self.wrong(block, "a branch is one expression"),
        }
    }

    fn binary(&mut self, binary: &ExprBinary) -> Part {
        let (left, right, at) = (self.part(&binary.left), self.part(&binary.right), binary.op.span());
        let (a, b) = (&left.check, &right.check);
        let both = quote_spanned!(at=> c::same(#a, #b));
        let sign = binary.op.to_token_stream().to_string();
        let is_text = |side: &Expr| matches!(side, Expr::Lit(literal) if matches!(literal.lit, Lit::Str(_)));
        let (sign, check) = match binary.op {
            BinOp::Add(_) => (sign.as_str(), quote_spanned!(at=> c::added(#both))),
            BinOp::Sub(_) => (sign.as_str(), quote_spanned!(at=> c::subtracted(#both))),
            BinOp::Mul(_) | BinOp::Div(_) => (sign.as_str(), quote_spanned!(at=> c::same(c::of::<c::Number>(), #both))),
            BinOp::And(_) => ("and", quote_spanned!(at=> c::same(c::of::<bool>(), #both))),
            BinOp::Or(_) => ("or", quote_spanned!(at=> c::same(c::of::<bool>(), #both))),
            BinOp::Eq(_) | BinOp::Ne(_) | BinOp::Lt(_) | BinOp::Le(_) | BinOp::Gt(_) | BinOp::Ge(_) => {
                // A text may spell a date, which is checked when the application starts.
                let sides = if is_text(&binary.right) { a } else { &both };
                (if sign == "==" { "=" } else { &sign }, quote_spanned!(at=> c::giving::<bool, _>(#sides)))
            }
            other => return self.wrong(other, FORMS),
        };
        Part { text: format!("{} {sign} {}", left.text, right.text), check }
    }

    fn method(&mut self, call: &ExprMethodCall) -> Part {
        let (method, at) = (call.method.to_string(), call.method.span());
        if !METHODS.contains(&method.as_str()) {
            self.mistakes.unknown(&call.method, "method", &method, &METHODS);
            return Part { text: String::new(), check: quote!() };
        } else if method.starts_with("is_") {
            let (Part { text, check }, not) =
                (self.part(&call.receiver), if method == "is_some" { " not" } else { "" });
            return Part { text: format!("({text} is{not} null)"), check: quote!(c::giving::<bool, _>(#check)) };
        }
        let (receiver, filter) = match &*call.receiver {
            Expr::MethodCall(inner) if inner.method == "filter" && inner.args.len() == 1 => {
                (&*inner.receiver, inner.args.first())
            }
            other => (other, None),
        };
        let arguments = usize::from(!["count", "exists"].contains(&method.as_str()));
        let Some(relation) = dotted(receiver).filter(|_| call.args.len() == arguments).map(|names| walk(&names)) else {
            return self.wrong(
                call,
                "write `relation.count()`, `relation.sum(field)` or `relation.filter(condition).sum(field)`",
            );
        };
        let (term, filter) = (call.args.first().map(|term| self.part(term)), filter.map(|filter| self.part(filter)));
        let inner = [
            term.as_ref().map(|term| term.text.clone()),
            filter.as_ref().map(|filter| format!("where {}", filter.text)),
        ];
        let text = format!("{}.{method}({})", relation.text, inner.into_iter().flatten().collect::<Vec<_>>().join(" "));
        let result = match (method.as_str(), term) {
            ("min" | "max", Some(term)) => term.check,
            ("sum" | "avg", Some(term)) => of_class(&quote!(c::Number), &term, at),
            (_, Some(Part { check, .. })) => quote!(c::giving::<c::Number, _>(#check)),
            ("exists", _) => quote!(c::of::<bool>()),
            _ => quote!(c::of::<c::Number>()),
        };
        let (far, holds) = (relation.check, filter.map(|filter| of_class(&quote!(bool), &filter, at)));
        Part { text, check: quote!({ let record = #far; #holds; #result }) }
    }
}
