//! The operations on subscriptions. Those that change one have outside effects, so an agent's call needs approval.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use onefold_macros::{input, operation, output};
use sea_orm::sea_query::{Expr, ExprTrait};
use uuid::Uuid;

use super::{
    Webhooks,
    subscription::{EventAction, Subscription, Terms, WebhookRow as Row, may_subscribe},
};
use crate::{
    engine::{Cx, Work, last_audit_number},
    modules::{
        deliveries::{Deliveries, DeliveryRow, DeliveryState, history, send_again},
        identity::{Delegation, UserRow},
        tenancy::TenantRow,
    },
    schema::{Error, Object, Result, Scope, Timestamp, members_of},
    sql::lookup,
};

/// For one tenant, and for none.
const MOST: i64 = 50;
const BY_HAND: &str = "It was paused by hand.";

#[output]
pub struct Webhook {
    id: Uuid,
    url: String,
    entities: Vec<String>,
    actions: Vec<EventAction>,
    filter: Option<Object>,
    tenant_id: Option<Uuid>,
    /// The email of the user with whose rights it reads.
    subscriber: String,
    /// Why it is paused, if it is.
    paused: Option<String>,
    created_at: Timestamp,
}

async fn shown(
    work: &Work,
    Subscription { id, user_id, tenant_id, url, terms, paused, created_at, .. }: Subscription,
) -> Result<Webhook> {
    let entities = terms
        .entities
        .iter()
        .filter_map(|name| Some(work.engine().registry.audited_entity(name)?.name.into()))
        .collect();
    let subscriber = work.db().first(lookup(UserRow::email, [UserRow::id.eq(user_id)])).await?.unwrap_or_default();
    Ok(Webhook {
        id,
        url,
        entities,
        actions: terms.actions,
        filter: terms.filter.map(members_of),
        tenant_id,
        subscriber,
        paused,
        created_at,
    })
}

/// An owner has no say over an admin's, whose events may hold more than the owner may read.
async fn managed(work: &Work, mut conds: Vec<Expr>) -> Result<Vec<Subscription>> {
    let caller = work.user()?;
    if !caller.is_admin() {
        conds.extend([Row::by_admin.is_false(), Row::tenant_id.is_in(caller.memberships.iter().map(|(id, _)| *id))]);
    }
    let mut found = Subscription::find(work.db(), conds).await?;
    found.retain(|each| may_subscribe(work.engine().registry, caller, each.tenant_id));
    Ok(found)
}

async fn open(work: &Work, id: Uuid) -> Result<Subscription> {
    managed(work, vec![Row::id.eq(id)])
        .await?
        .pop()
        .ok_or_else(|| Error::not_found(format!("You have no webhook with the id {id}.")))
}

#[input]
pub struct NewWebhook {
    #[field(len = 1..=2000)]
    url: String,
    #[field(len = 1..=100)]
    entities: Vec<String>,
    /// All of them by default.
    actions: Option<Vec<EventAction>>,
    /// As in list_records, on the record as the change left it. It must fit each of the entities.
    filter: Option<Object>,
    /// Only this tenant's records. An owner of several tenants must name one.
    tenant_id: Option<Uuid>,
    paused: Option<bool>,
}

/// Subscribe a URL to changes of records, as an admin or a tenant's owner. get_webhook_secret gives the key of its signatures.
#[operation(access = staff, outside_effects, rest_only, route = "POST /api/v1/system/webhooks")]
async fn create_webhook(Cx { work }: &Cx, input: NewWebhook) -> Result<Webhook> {
    let (caller, view, db) = (work.user()?, work.view(), work.db());
    let owned = caller
        .memberships
        .iter()
        .map(|(id, _)| *id)
        .filter(|id| !caller.is_admin() && may_subscribe(view.registry, caller, Some(*id)));
    let tenant_id = match (input.tenant_id.or(caller.tenant), &owned.collect::<Vec<_>>()[..]) {
        (None, [only]) => Some(*only),
        (None, [_, ..]) => return Err(Error::field("tenant_id", "Is required, since you own several tenants.")),
        (given, _) => given,
    };
    if !may_subscribe(view.registry, caller, tenant_id) {
        return Err(Error::forbidden("Only an admin, or the tenant's owner, may add a webhook."));
    } else if let Some(id) = tenant_id
        && db.first(lookup(TenantRow::id, [TenantRow::id.eq(id)])).await?.is_none()
    {
        return Err(Error::field("tenant_id", format!("No tenant has the id {id}.")));
    }
    let url = work.engine().module::<Webhooks>()?.0.check(input.url.trim()).map_err(|why| Error::field("url", why))?;
    let (filter, mut entities) = (input.filter.map(serde_json::Value::Object), Vec::new());
    for name in &input.entities {
        let entity = view.readable_entity(name)?;
        if tenant_id.is_some() && entity.tenant.is_none() {
            return Err(Error::field(
                "entities",
                format!("A {name} is in no tenant, so a tenant's webhook cannot have it."),
            ));
        }
        view.filter(entity, filter.as_ref())?;
        entities.push(entity.audit_name.to_owned());
    }
    db.lock_id(tenant_id.unwrap_or_default()).await?;
    if db.first(Row::TABLE.count([tenant_id.map_or(Row::tenant_id.is_null(), |id| Row::tenant_id.eq(id))])).await?
        >= Some(MOST)
    {
        return Err(Error::conflict(format!("There are {MOST} webhooks already. Delete one first.")));
    }
    let all = || vec![EventAction::Create, EventAction::Update, EventAction::Delete, EventAction::Restore];
    let (id, terms) = (
        Uuid::now_v7(),
        Terms { entities, actions: input.actions.filter(|some| !some.is_empty()).unwrap_or_else(all), filter },
    );
    let values = [
        Row::id.set(id),
        Row::user_id.set(caller.id),
        Row::tenant_id.set(tenant_id),
        Row::by_admin.set(caller.is_admin()),
        Row::mandate.set(serde_json::to_string(&Delegation::standing(caller)?)?),
        Row::url.set(url),
        Row::terms.set(serde_json::to_string(&terms)?),
        Row::start.set(last_audit_number(work).await?),
        Row::paused.set((input.paused == Some(true)).then(|| BY_HAND.to_owned())),
        Row::created_at.set(work.now()),
    ];
    db.apply(Row::TABLE.insert(values)).await?;
    shown(work, open(work, id).await?).await
}

#[output]
pub struct WebhookList {
    webhooks: Vec<Webhook>,
}

/// List the webhooks that you have a say over.
#[operation(access = staff, read_only, rest_only, route = "GET /api/v1/system/webhooks")]
async fn list_webhooks(Cx { work }: &Cx) -> Result<WebhookList> {
    let mut webhooks = Vec::new();
    for subscription in managed(work, Vec::new()).await? {
        webhooks.push(shown(work, subscription).await?);
    }
    Ok(WebhookList { webhooks })
}

#[input]
pub struct WhichWebhook {
    id: Uuid,
}

#[output]
pub struct WebhookSecret {
    secret: String,
}

/// Get the key with which a receiver checks a webhook's signatures. It needs the scope write, and no agent gets it.
#[operation(access = staff, read_only, rest_only, route = "GET /api/v1/system/webhooks/{id}/secret")]
async fn get_webhook_secret(Cx { work }: &Cx, input: WhichWebhook) -> Result<WebhookSecret> {
    work.user()?.need(Scope::Write)?;
    if work.user()?.is_agent {
        return Err(Error::forbidden("No agent gets a secret. The person finds it in the console, under Webhooks."));
    }
    Ok(WebhookSecret { secret: format!("whsec_{}", STANDARD.encode(open(work, input.id).await?.key(work.engine()))) })
}

#[input]
pub struct WebhookChange {
    id: Uuid,
    paused: bool,
}

/// Pause a webhook, or let it go on. Its events wait while it is paused.
#[operation(access = staff, outside_effects, rest_only, route = "PATCH /api/v1/system/webhooks/{id}")]
async fn update_webhook(Cx { work }: &Cx, WebhookChange { id, paused }: WebhookChange) -> Result<Webhook> {
    let (subscription, caller) = (open(work, id).await?, work.user()?);
    let mut values = vec![Row::paused.set(paused.then(|| BY_HAND.to_owned())), Row::quiet_until.set(None)];
    // The credential that made it may have ended.
    if !paused && caller.id == subscription.user_id {
        values.push(Row::mandate.set(serde_json::to_string(&Delegation::standing(caller)?)?));
    }
    work.db().apply(Row::TABLE.update(values, [Row::id.eq(id)])).await?;
    shown(work, open(work, id).await?).await
}

/// Delete a webhook, with its deliveries.
#[operation(access = staff, destructive, outside_effects, rest_only, route = "DELETE /api/v1/system/webhooks/{id}")]
async fn delete_webhook(Cx { work }: &Cx, WhichWebhook { id }: WhichWebhook) -> Result<()> {
    open(work, id).await?;
    work.db().lock_id(id).await?;
    work.db().apply(DeliveryRow::TABLE.delete([DeliveryRow::destination.eq(id)])).await?;
    work.db().apply(Row::TABLE.delete([Row::id.eq(id)])).await.map(drop)
}

/// Before its first attempt it is not known whether the subscriber may see a delivery's record.
fn is_tried() -> Expr {
    DeliveryRow::attempts.ne("[]")
}

#[input]
pub struct WhichDeliveries {
    id: Uuid,
    status: Option<DeliveryState>,
    cursor: Option<Uuid>,
}

/// List a webhook's deliveries that have been tried, newest first, with the answers.
#[operation(access = staff, read_only, rest_only, route = "GET /api/v1/system/webhooks/{id}/deliveries")]
async fn list_webhook_deliveries(Cx { work }: &Cx, input: WhichDeliveries) -> Result<Deliveries> {
    // An answer is a stranger's text, and may quote fields that are withheld.
    if work.user()?.is_agent {
        return Err(Error::forbidden("No agent reads the answers of a webhook. The person finds them in the console."));
    }
    let own = DeliveryRow::destination.eq(open(work, input.id).await?.id);
    history(work.db(), vec![own, is_tried()], input.status, input.cursor).await
}

#[input]
pub struct WhichDelivery {
    id: Uuid,
    delivery_id: Uuid,
}

/// Send a delivery again, now, under the same id.
#[operation(access = staff, outside_effects, rest_only, route = "POST /api/v1/system/webhooks/{id}/deliveries/{delivery_id}")]
async fn resend_webhook_delivery(Cx { work }: &Cx, input: WhichDelivery) -> Result<()> {
    let id = open(work, input.id).await?.id;
    send_again(work.engine(), work.db(), id, DeliveryRow::id.eq(input.delivery_id).and(is_tried())).await?;
    work.db().apply(Row::TABLE.update([Row::quiet_until.set(None)], [Row::id.eq(id)])).await.map(drop)
}
