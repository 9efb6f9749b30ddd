//! Snapshots of what the macros expand to.

use proc_macro2::TokenStream;
use quote::quote;

use crate::{entity, enumeration, operation, payload};

fn pretty(expansion: TokenStream) -> String {
    prettyplease::unparse(&syn::parse2(expansion).expect("the expansion is Rust"))
}

#[test]
fn entity_with_rules_references_and_transitions() {
    let item = quote! {
        /// A request for help.
        #[access(read = role(agent) || requester_id == caller.id, create = member, update = !changed(subject))]
        pub struct Ticket {
            #[field(key)]
            pub id: Uuid,
            /// One line that names the problem.
            #[field(len = 1..=200, label, search)]
            pub subject: String,
            #[field(default = Status::Open, index)]
            #[transition(close, from = Open | Pending, to = Closed, access = role(agent))]
            pub status: Status,
            #[field(references = User, set = caller.id)]
            pub requester_id: Uuid,
            #[field(read = role(agent))]
            pub internal_note: Option<String>,
        }
    };
    insta::assert_snapshot!(pretty(entity::expand(quote!(tenant, soft_delete), item)));
}

#[test]
fn entity_with_a_composite_key() {
    let item = quote! {
        /// A track's place on a playlist.
        pub struct PlaylistTrack {
            #[field(key, references = Playlist, inverse = playlist_tracks, on_delete = cascade)]
            pub playlist_id: i64,
            #[field(key, references = Track)]
            pub track_id: i64,
        }
    };
    insta::assert_snapshot!(pretty(entity::expand(quote!(), item)));
}

#[test]
fn enumeration_with_a_renamed_value() {
    let item = quote! {
        pub enum Status {
            /// Nobody has looked at it.
            Open,
            #[value(renamed_from = Working)]
            InProgress,
        }
    };
    insta::assert_snapshot!(pretty(enumeration::expand(quote!(), item)));
}

#[test]
fn input_with_constraints() {
    let item = quote! {
        pub struct Line {
            pub track_id: i64,
            #[field(range = 1..=1000, default = 1)]
            pub quantity: i32,
        }
    };
    insta::assert_snapshot!(pretty(payload::expand(payload::Direction::Input, quote!(), item)));
}

#[test]
fn operation_with_input_and_state() {
    let item = quote! {
        /// Sell tracks to a customer.
        ///
        /// Prices are today's.
        pub async fn place_order(cx: &Cx, order: Order, mailer: State<Mailer>) -> Result<Invoice> {
            sell(cx, order, &mailer).await
        }
    };
    insta::assert_snapshot!(pretty(operation::expand(quote!(access = role(sales), outside_effects), item)));
}
