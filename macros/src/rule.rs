//! Lowers an access rule, written as a Rust expression, to the runtime's tree.

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{BinOp, Expr, ExprCall, ExprMethodCall, Ident, UnOp, ext::IdentExt};

use crate::{
    mistakes::Mistakes,
    syntax::{as_ident, dotted, json_literal, optional},
};

const WORDS: [&str; 5] = ["never", "public", "signed_in", "member", "staff"];
const FORMS: &str = "a rule is made of `role(x)`, `signed_in`, `member`, `staff`, `public`, `via(relation)`, \
                     comparisons and `relation.some(…)`, joined by `&&`, `||` and `!`";

/// What a rule can speak of.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// The caller alone: the rule of an operation.
    Caller,
    /// A record with these fields.
    Record(&'a [&'a str]),
    /// A record with these fields that is being changed, and so has `old` and `new` values.
    Change(&'a [&'a str]),
    /// A record that is being changed, whose fields only the whole application knows.
    Written,
    /// A related record, whose fields only the whole application knows.
    Related,
    /// An operation's input, whose fields only the whole application knows.
    Arguments,
}

/// An expression for the runtime's `Rule`; an absent rule admits only the admin.
pub fn expand(rule: Option<&Expr>, subject: Subject<'_>, mistakes: &mut Mistakes) -> TokenStream {
    let Some(rule) = rule else { return quote!(rt::Rule::admin_only()) };
    let test = match as_ident(rule) {
        Some(word) if word == "never" => quote!(rt::Test::Never),
        _ => Lowering { subject, negated: false, mistakes }.test(rule),
    };
    let text = source_text(rule.to_token_stream());
    quote!(rt::Rule { test: #test, text: #text })
}

/// The tokens as rustfmt would space them.
fn source_text(tokens: TokenStream) -> String {
    let mut text = String::new();
    let mut operator = String::new();
    for token in tokens {
        match token {
            TokenTree::Group(group) if group.delimiter() == Delimiter::None => text += &source_text(group.stream()),
            TokenTree::Group(group) => text += &format!("({})", source_text(group.stream())),
            TokenTree::Punct(punct) => {
                operator.push(punct.as_char());
                if punct.spacing() == Spacing::Alone {
                    text += &match std::mem::take(&mut operator).as_str() {
                        tight @ ("." | "::" | "!" | "-") => tight.to_owned(),
                        "," => ", ".to_owned(),
                        binary => format!(" {binary} "),
                    };
                }
            }
            word => text += &word.to_string(),
        }
    }
    text
}

/// The path and the relation of `path.chain(relation)`, or of `chain(relation)`.
fn chain(expr: &Expr) -> Option<(Vec<&Ident>, Option<String>)> {
    let (path, name, arguments) = match expr {
        Expr::Call(call) => (Vec::new(), as_ident(&call.func)?, &call.args),
        Expr::MethodCall(call) => (dotted(&call.receiver)?, &call.method, &call.args),
        _ => return None,
    };
    let relation = arguments.first().and_then(as_ident).filter(|_| name == "chain" && arguments.len() == 1)?;
    Some((path, Some(relation.unraw().to_string())))
}

struct Lowering<'a, 'm> {
    subject: Subject<'a>,
    negated: bool,
    mistakes: &'m mut Mistakes,
}

impl Lowering<'_, '_> {
    fn wrong(&mut self, at: impl ToTokens, message: impl std::fmt::Display) -> TokenStream {
        self.mistakes.add(at, message);
        quote!(rt::Test::Never)
    }

    fn test(&mut self, expr: &Expr) -> TokenStream {
        match expr {
            Expr::Paren(inner) => self.test(&inner.expr),
            Expr::Group(inner) => self.test(&inner.expr),
            Expr::Unary(unary) if matches!(unary.op, UnOp::Not(_)) => {
                let inner =
                    Lowering { subject: self.subject, negated: true, mistakes: self.mistakes }.test(&unary.expr);
                quote!(rt::Test::Not(::std::boxed::Box::new(#inner)))
            }
            Expr::Binary(binary) if matches!(binary.op, BinOp::And(_) | BinOp::Or(_)) => {
                let join = if matches!(binary.op, BinOp::And(_)) { quote!(All) } else { quote!(Any) };
                let (left, right) = (self.test(&binary.left), self.test(&binary.right));
                quote!(rt::Test::#join(::std::vec![#left, #right]))
            }
            Expr::Call(call) => self.call(call),
            _ if as_ident(expr).is_some_and(|word| WORDS.iter().any(|known| word == known)) => self.word(expr),
            _ if dotted(expr).is_some_and(
                |names| matches!(names[..], [caller, what] if caller == "caller" && what == "is_agent"),
            ) =>
            {
                quote!(rt::Test::IsAgent)
            }
            _ if matches!(self.subject, Subject::Caller) => self.about_no_record(expr),
            Expr::Binary(binary) => {
                let op = match binary.op {
                    BinOp::Eq(_) => quote!(Eq),
                    BinOp::Ne(_) => quote!(Ne),
                    BinOp::Lt(_) => quote!(Lt),
                    BinOp::Le(_) => quote!(Lte),
                    BinOp::Gt(_) => quote!(Gt),
                    BinOp::Ge(_) => quote!(Gte),
                    other => return self.wrong(other, FORMS),
                };
                let (left, right) = (self.operand(&binary.left), self.operand(&binary.right));
                quote!(rt::Test::Compare(#left, rt::Op::#op, #right))
            }
            Expr::MethodCall(call) => self.method(call),
            _ if dotted(expr).is_some() => {
                let flag = self.operand(expr);
                quote!(rt::Test::Compare(#flag, rt::Op::Eq, rt::Operand::Literal(true.into())))
            }
            _ => self.wrong(expr, FORMS),
        }
    }

    fn about_no_record(&mut self, at: impl ToTokens) -> TokenStream {
        let mend = "use `role(x)`, `signed_in`, `member`, `staff` or `public`, and check records in the handler";
        self.wrong(at, format!("an operation's rule is about the caller alone; {mend}"))
    }

    fn word(&mut self, word: &Expr) -> TokenStream {
        match word.to_token_stream().to_string().as_str() {
            "never" => self.wrong(word, "`never` stands alone, as a whole rule"),
            "public" if self.negated || matches!(self.subject, Subject::Related) => {
                self.wrong(word, "`public` cannot be negated or stand inside a relation; use `signed_in`")
            }
            "public" => quote!(rt::Test::Public),
            "signed_in" => quote!(rt::Test::SignedIn),
            "member" => quote!(rt::Test::Member),
            _ => quote!(rt::Test::Staff),
        }
    }

    fn call(&mut self, call: &ExprCall) -> TokenStream {
        let function = call.func.to_token_stream().to_string();
        let arguments: Option<Vec<&Ident>> = call.args.iter().map(as_ident).collect();
        match (function.as_str(), arguments.as_deref()) {
            ("role", Some([role])) if *role == "admin" => quote!(rt::Test::Role("admin")),
            // An undeclared role fails to resolve, on its own token.
            ("role", Some([role])) => quote!(rt::Test::Role(crate::roles::#role.name)),
            ("role", _) => self.wrong(call, "`role` takes one name without quotes; join several with `||`"),
            ("via" | "changed", _) if matches!(self.subject, Subject::Caller) => self.about_no_record(call),
            ("via", _) if matches!(self.subject, Subject::Arguments) => self.wrong(call, "arguments have no relations"),
            ("via", Some([relation, action @ ..])) if action.len() < 2 => {
                let action = action.first().map(|action| match action.to_string().as_str() {
                    "read" => quote!(rt::Action::Read),
                    "create" => quote!(rt::Action::Create),
                    "update" => quote!(rt::Action::Update),
                    "delete" => quote!(rt::Action::Delete),
                    _ => self.wrong(action, "name the rule to inherit: read, create, update or delete"),
                });
                let (relation, action) = (relation.unraw().to_string(), optional(action));
                quote!(rt::Test::Via(#relation, #action))
            }
            ("via", _) => self.wrong(call, "write `via(relation)`, or `via(relation, read)` for another of its rules"),
            ("changed", Some([field])) => {
                let field = self.changing_field(call, field);
                quote!(rt::Test::Changed(#field))
            }
            ("changed", _) => self.wrong(call, "write `changed(field)`"),
            _ => {
                self.mistakes.unknown(&call.func, "rule", &function, &["role", "via", "changed"]);
                quote!(rt::Test::Never)
            }
        }
    }

    fn method(&mut self, call: &ExprMethodCall) -> TokenStream {
        let not = |test: TokenStream| quote!(rt::Test::Not(::std::boxed::Box::new(#test)));
        let method = call.method.to_string();
        match (method.as_str(), call.args.first(), dotted(&call.receiver)) {
            ("is_none" | "is_some", None, _) => {
                let operand = self.operand(&call.receiver);
                let missing = quote!(rt::Test::Missing(#operand));
                if method == "is_none" { missing } else { not(missing) }
            }
            ("some" | "none" | "every", Some(inner), ref path)
                if call.args.len() == 1
                    && let Some((path, chain)) =
                        path.clone().map(|path| (path, None)).or_else(|| chain(&call.receiver)) =>
            {
                let inner = Lowering { subject: Subject::Related, negated: false, mistakes: self.mistakes }.test(inner);
                let inner = if method == "every" { not(inner) } else { inner };
                let inner =
                    chain.map_or(inner.clone(), |name| quote!(rt::Test::Chain(#name, ::std::boxed::Box::new(#inner))));
                let path: Vec<_> = path.iter().map(|name| name.unraw().to_string()).collect();
                let some = if path.is_empty() {
                    inner
                } else {
                    quote!(rt::Test::Some(&[#(#path),*], ::std::boxed::Box::new(#inner)))
                };
                if method == "some" { some } else { not(some) }
            }
            _ => self.wrong(
                &call.method,
                "write `relation.some(…)`, `.none(…)`, `.every(…)`, `chain(relation).some(…)`, \
                 `field.is_none()` or `.is_some()`",
            ),
        }
    }

    fn own_field(&mut self, field: &Ident) -> String {
        let name = field.unraw().to_string();
        if let Subject::Record(fields) | Subject::Change(fields) = self.subject
            && !fields.contains(&name.as_str())
        {
            self.mistakes.unknown(field, "field", &name, &[fields, &WORDS[1..]].concat());
        }
        name
    }

    fn changing_field(&mut self, at: impl ToTokens, field: &Ident) -> String {
        if !matches!(self.subject, Subject::Change(_) | Subject::Written) {
            self.mistakes
                .add(at, "`old`, `new` and `changed` belong in an update rule, a field's write rule or a transition");
        }
        self.own_field(field)
    }

    fn operand(&mut self, expr: &Expr) -> TokenStream {
        if let Some(literal) = json_literal(expr) {
            return quote!(rt::Operand::Literal(#literal));
        }
        match (dotted(expr).as_deref(), expr) {
            (Some([none]), _) if *none == "None" => self.wrong(none, "write `field.is_none()` or `field.is_some()`"),
            (Some([caller, what]), _) if *caller == "caller" => match what.to_string().as_str() {
                "id" => quote!(rt::Operand::CallerId),
                "email" => quote!(rt::Operand::CallerEmail),
                "is_agent" => self.wrong(what, "write `caller.is_agent` or `!caller.is_agent`, with no comparison"),
                _ => self.wrong(
                    what,
                    "a rule knows `caller.id`, `caller.email` and `caller.is_agent`; test roles with `role(x)`",
                ),
            },
            (Some([side, field]), _) if *side == "old" || *side == "new" => {
                let field = self.changing_field(side, field);
                if *side == "old" { quote!(rt::Operand::Old(#field)) } else { quote!(rt::Operand::New(#field)) }
            }
            (Some(path), _) => {
                let path = match path.strip_prefix(&path[..usize::from(path[0] == "self")]).unwrap_or(path) {
                    [field] => vec![self.own_field(field)],
                    path => path.iter().map(|name| name.unraw().to_string()).collect(),
                };
                quote!(rt::Operand::Path(&[#(#path),*]))
            }
            (None, Expr::Path(variant)) => quote!(rt::Operand::Literal(rt::FieldType::into_wire(#variant))),
            _ => self.wrong(
                expr,
                "compare a field with a literal, an enum value, another field, `caller.id` or `caller.email`",
            ),
        }
    }
}
