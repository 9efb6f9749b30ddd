//! `#[operation]`: an async function, and the shim that the registry calls it through.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{FnArg, ItemFn, LitStr, ReturnType, Signature, Type, spanned::Spanned};

use crate::{
    approval::{self, Place},
    automation,
    mistakes::Mistakes,
    names::{self, Docs},
    options::{Examples, Options},
    rule::{self, Subject},
    syntax::{self, optional},
};

const OPTIONS: Examples = &[
    "access = role(sales)",
    "undo = role(sales)",
    "read_only",
    "destructive",
    "idempotent",
    "outside_effects",
    "background",
    "retries = 2",
    "rest_only",
    "route = \"GET /api/v1/reports/{year}\"",
    "title = \"Place an order\"",
    "timeout_secs = 30",
    approval::OPTION,
    "acts_as = helpdesk",
    "roles(agent)",
    "share = role(buyer)",
    "trigger(update, when = changed(status))",
    "schedule(cron = \"0 3 * * *\", zone = \"Europe/Oslo\")",
    "__may_destroy",
];

const SHAPE: &str = "`async fn name(cx: &Cx, input: Input) -> Result<Output>`";

enum Parameter<'a> {
    Input(&'a Type),
    State(&'a Type),
}

pub fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut mistakes = Mistakes::default();
    let Ok(function) = syn::parse2::<ItemFn>(item.clone()) else {
        mistakes.add(&item, format!("#[operation] goes on a function: {SHAPE}"));
        return quote!(#mistakes #item);
    };
    let options = Options::parse(options, OPTIONS, &mut mistakes);
    let ident = &function.sig.ident;
    let name = names::of(ident, "operation", &mut mistakes);
    let Docs { description, details } = Docs::require(&function.attrs, ident, &mut mistakes);
    let is_background = options.has("background");
    let parameters = parameters(&function.sig, is_background, &mut mistakes);
    let output = output(&function.sig, &mut mistakes);
    let settings = settings(&options, &name, &mut mistakes);
    let given =
        parameters.iter().find_map(|parameter| if let Parameter::Input(ty) = parameter { Some(*ty) } else { None });
    let automation = automation::expand(&options, given, &mut mistakes);
    let Some(output) = output.filter(|_| mistakes.is_empty()) else { return quote!(#mistakes #function) };

    // Each use of an author's type is spanned on it, so that an unmet bound is reported there.
    let arguments = parameters.iter().map(|parameter| match parameter {
        Parameter::Input(ty) if options.has("trigger") => {
            quote_spanned!(ty.span()=> rt::triggering_write(cx, arguments).await?)
        }
        Parameter::Input(ty) => quote_spanned!(ty.span()=> rt::decode::<#ty>(arguments)?),
        Parameter::State(ty) => quote_spanned!(ty.span()=> cx.state::<#ty>()?),
    });
    let input = given
        .filter(|_| !options.has("trigger"))
        .map(|ty| quote_spanned!(ty.span()=> input: rt::input_schema::<#ty>(),));
    // A type may have the name of a function.
    let job = (automation.is_some() && !options.has("trigger")).then(|| {
        let (visibility, input) = (&function.vis, given.map_or(quote!(()), |ty| quote!(#ty)));
        quote! {
            #[doc(hidden)]
            #[allow(non_camel_case_types, dead_code)]
            #visibility struct #ident {}
            impl ::onefold::Job for #ident {
                type Input = #input;
                const __NAME: &'static str = #name;
            }
        }
    });
    let usual_retries = if automation.is_some() { quote!(10) } else { quote!(0) };
    let automation = automation.map(|automation| quote!(automation: ::core::option::Option::Some(#automation),));
    let states = parameters.iter().filter_map(|parameter| match parameter {
        Parameter::State(ty) => Some(quote!((::core::any::TypeId::of::<#ty>(), stringify!(#ty)))),
        Parameter::Input(_) => None,
    });
    let encode = quote_spanned!(output.span()=> rt::encode::<#output>);
    let output = quote_spanned!(output.span()=> rt::output_schema::<#output>());
    let retries = options.value("retries").map_or(usual_retries, |count| quote!(#count));
    let (context, usual) = match is_background {
        true => (quote!(Run), quote!(background(#name, __handle, #retries))),
        false => (quote!(Cx), quote!(operation(#name, __handle))),
    };
    quote! {
        #function
        #job
        const _: () = {
            use ::onefold::__private as rt;
            #[allow(unused_variables)]
            fn __handle<'a>(
                cx: &'a ::onefold::#context,
                arguments: ::onefold::serde_json::Value,
            ) -> rt::BoxFuture<'a, ::onefold::Result<rt::Reply>> {
                ::std::boxed::Box::pin(async move { #encode(#ident(cx, #(#arguments),*).await?) })
            }
            fn __describe() -> rt::Operation {
                rt::Operation {
                    description: #description,
                    details: #details,
                    #settings
                    #input
                    #automation
                    output: #output,
                    states: ::std::vec![#(#states),*],
                    ..rt::#usual
                }
            }
            rt::inventory::submit!(rt::Declaration::Operation(module_path!(), __describe));
        };
    }
}

fn parameters<'a>(signature: &'a Signature, is_background: bool, mistakes: &mut Mistakes) -> Vec<Parameter<'a>> {
    if signature.asyncness.is_none() {
        mistakes.add(signature.fn_token, "an operation is async; write `async fn`");
    }
    if !signature.generics.params.is_empty() {
        mistakes.add(&signature.generics, "an operation cannot be generic; name concrete types");
    }
    let mut types = signature.inputs.iter().map(|input| match input {
        FnArg::Typed(typed) => (input, Some(&*typed.ty)),
        FnArg::Receiver(_) => (input, None),
    });
    let context = if is_background { "Run" } else { "Cx" };
    match types.next() {
        Some((_, Some(Type::Reference(cx)))) if cx.mutability.is_none() && syntax::is_named(&cx.elem, &[context]) => {}
        _ if is_background => {
            mistakes.add(&signature.ident, "a background operation takes `run: &Run` first; it holds no transaction")
        }
        Some((first, _)) => mistakes.add(first, format!("the first parameter must be `cx: &Cx`, as in {SHAPE}")),
        None => mistakes.add(&signature.ident, format!("an operation takes `cx: &Cx` first, as in {SHAPE}")),
    }
    let mut parameters = Vec::new();
    for (at, ty) in types.filter_map(|(at, ty)| Some((at, ty?))) {
        match syntax::inside(ty, "State") {
            Some(state) => parameters.push(Parameter::State(state)),
            None if parameters.iter().any(|parameter| matches!(parameter, Parameter::Input(_))) => {
                mistakes.add(at, "an operation takes one input; gather its arguments in an #[input] struct");
            }
            None if !matches!(ty, Type::Path(_) | Type::Group(_)) => {
                mistakes.add(ty, "the input is an #[input] struct, taken by value");
            }
            None => parameters.push(Parameter::Input(ty)),
        }
    }
    parameters
}

fn output<'a>(signature: &'a Signature, mistakes: &mut Mistakes) -> Option<&'a Type> {
    let mend = "an operation returns `Result<T>`, or `Result<()>` for nothing";
    match &signature.output {
        ReturnType::Type(_, ty) if syntax::inside(ty, "Result").is_some() => return syntax::inside(ty, "Result"),
        ReturnType::Type(_, ty) => mistakes.add(ty, mend),
        ReturnType::Default => mistakes.add(&signature.ident, mend),
    }
    None
}

/// The descriptor's fields that come from the attribute.
fn settings(options: &Options, name: &str, mistakes: &mut Mistakes) -> TokenStream {
    options.exclude("read_only", "destructive", "an operation is one or the other", mistakes);
    options.exclude("read_only", "undo", "there is nothing to undo", mistakes);
    options.exclude("outside_effects", "undo", "outside effects cannot be undone", mistakes);
    if let Some(retries) = options.get("retries").filter(|_| !options.has("background")) {
        mistakes.add(retries, "only a run is retried; add `background`, or remove this");
    }
    let [access, undo] = ["access", "undo"].map(|which| rule::expand(options.value(which), Subject::Caller, mistakes));
    let effect = match ["read_only", "destructive", "__may_destroy"].map(|flag| options.has(flag)) {
        [true, ..] => quote!(ReadOnly),
        [_, true, _] => quote!(Destructive),
        [.., true] => quote!(MayDestroy),
        _ => quote!(Write),
    };
    let exposure = if options.has("rest_only") { quote!(RestOnly) } else { quote!(Everywhere) };
    let title = options.text("title", mistakes).map_or_else(
        || {
            name.chars()
                .enumerate()
                .map(|(at, c)| {
                    if at == 0 {
                        c.to_ascii_uppercase()
                    } else if c == '_' {
                        ' '
                    } else {
                        c
                    }
                })
                .collect()
        },
        |title| title.value(),
    );
    let route = options
        .text("route", mistakes)
        .and_then(|text| route(&text, options.has("read_only") && !options.has("background"), mistakes));
    let route = optional(route);
    let timeout = options.value("timeout_secs").map(|secs| quote!(timeout: ::core::time::Duration::from_secs(#secs),));
    let approvals = approval::expand(options, Place::Operation, mistakes);
    let approvals = (!approvals.is_empty()).then(|| quote!(approvals: ::std::vec![#(#approvals),*],));
    let (idempotent, outside_effects) = (options.has("idempotent"), options.has("outside_effects"));
    quote! {
        title: #title, access: #access, undo: #undo, effect: rt::Effect::#effect, idempotent: #idempotent,
        outside_effects: #outside_effects, exposure: rt::Exposure::#exposure, route: #route,
        #timeout
        #approvals
    }
}

fn route(text: &LitStr, read_only: bool, mistakes: &mut Mistakes) -> Option<TokenStream> {
    let is_segment = |segment: &str| {
        let name = segment.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(segment);
        !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
    };
    let is_path = |path: &str| path.strip_prefix('/').is_some_and(|rest| rest.split('/').all(is_segment));
    match text.value().split_once(' ') {
        Some(("GET", _)) if !read_only => mistakes.add(text, "a GET must change nothing; add `read_only`, or use POST"),
        Some((method @ ("GET" | "POST" | "PUT" | "PATCH" | "DELETE"), path)) if is_path(path) => {
            return Some(quote!((#method, #path)));
        }
        _ => mistakes.add(text, "write the route as a method and a path: \"GET /api/v1/reports/{year}\""),
    }
    None
}
