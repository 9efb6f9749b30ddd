//! What belongs to one branch.

use onefold::prelude::*;

/// A reader's wish for a book that the branch lacks.
#[entity(tenant, soft_delete)]
#[access(
    read = staff || reader_id == caller.id || (public && granted),
    create = member,
    update = role(head) || (reader_id == caller.id && !old.granted && replies.every(!closing)),
    delete = role(assistant) && (granted_on.is_none() || replies.some(closing)),
)]
pub struct Wish {
    #[field(key)]
    pub id: i64,
    #[field(label, search, unique)]
    pub title: String,
    #[field(default = false, write = role(head))]
    pub granted: bool,
    pub granted_on: Option<Date>,
    #[field(references = User, set = caller.id)]
    pub reader_id: Uuid,
}

/// An answer that stays as it was written.
#[entity(tenant)]
#[access(read = via(wish), create = staff && via(wish, read), update = never, delete = staff)]
pub struct Reply {
    #[field(key)]
    pub id: Uuid,
    #[field(references = Wish, inverse = replies, on_delete = cascade)]
    pub wish_id: i64,
    pub body: String,
    #[field(default = false)]
    pub closing: bool,
}

/// A bookseller from whom the branch orders.
#[entity(tenant)]
#[access(read = staff && (password.is_some() || role(head)), write = role(head))]
pub struct Supplier {
    #[field(key)]
    pub id: i64,
    #[field(label)]
    pub name: String,
    #[field(len = 1..)]
    pub account: Secret,
    pub password: Option<Secret>,
}

#[input]
pub struct Attempt {
    pub supplier_id: i64,
    pub account: Secret,
    pub password: Option<Secret>,
}

/// Say whether these are a supplier's account and password.
#[operation(access = role(head), read_only)]
pub async fn verify_supplier(cx: &Cx, attempt: Attempt) -> Result<bool> {
    let supplier = cx.elevated().get::<Supplier>(attempt.supplier_id).await?;
    if cx.user()?.role_in(supplier.tenant_id).is_none() && !cx.user()?.is_admin() {
        return Err(Error::forbidden("It is another branch's."));
    }
    let text = |secret: &Option<Secret>| secret.as_ref().map(|secret| secret.expose().to_owned());
    Ok(text(&supplier.account) == text(&Some(attempt.account)) && text(&supplier.password) == text(&attempt.password))
}

/// Make each supplier's password the reverse of its account, with SeaORM.
#[operation]
pub async fn derive_passwords(cx: &Cx) -> Result<()> {
    use onefold::sea_orm::{ActiveModelTrait, EntityTrait, QueryOrder, Set};

    let all: Vec<supplier::Model> =
        supplier::Entity::find().order_by_asc(supplier::Column::Id).all(cx.transaction()?).await?;
    for model in all {
        let password = Secret::from(model.account.expose().chars().rev().collect::<String>());
        let changed = supplier::ActiveModel { password: Set(Some(password)), ..model.into() };
        changed.update(cx.transaction()?).await?;
    }
    Ok(())
}
