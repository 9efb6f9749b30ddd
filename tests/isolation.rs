//! What a handler or a hook has read still holds when it commits, though it takes no lock itself.

use std::time::Duration;

use futures_util::future::{join, join_all};
use onefold::{prelude::*, serde_json::Value as Json};

use crate::support::*;

/// Has a total.
#[entity(soft_delete)]
pub struct Basket {
    #[field(key)]
    pub id: i64,
    #[field(default = "0.00")]
    pub total: Decimal<2>,
}

/// Keeps that total.
#[entity(hooks)]
pub struct Line {
    #[field(key)]
    pub id: i64,
    #[field(references = Basket, inverse = lines, on_delete = cascade)]
    pub basket_id: i64,
    pub price: Decimal<2>,
}

/// Leaves room for a race.
async fn pause() {
    tokio::time::sleep(Duration::from_millis(15)).await;
}

impl Hooks for Line {
    async fn after_write(cx: &Cx, write: &Write<Self>) -> Result<()> {
        for line in write.old.iter().chain(&write.new) {
            let total = cx.find(Line::BASKET_ID.eq(line.basket_id)).await?.iter().map(|line| line.price).sum();
            pause().await;
            cx.update(line.basket_id, BasketPatch { total: Some(total) }).await?;
        }
        Ok(())
    }
}

/// No two overlap.
#[entity(hooks)]
pub struct Booking {
    #[field(key)]
    pub id: i64,
    pub room: String,
    pub from: i32,
    pub until: i32,
}

impl Hooks for Booking {
    async fn before_write(cx: &Cx, write: &mut Write<Self>) -> Result<()> {
        let Some(new) = &write.new else { return Ok(()) };
        let overlap = Booking::ROOM.eq(&new.room).and(Booking::FROM.lt(new.until)).and(Booking::UNTIL.gt(new.from));
        let others = cx.find(overlap.and(Booking::ID.ne(new.id))).count().await?;
        pause().await;
        if others > 0 { Err(Error::conflict("The room is taken.")) } else { Ok(()) }
    }
}

/// Something in stock.
#[entity]
pub struct Good {
    #[field(key)]
    pub id: i64,
    pub stock: i32,
}

#[input]
pub struct Goods {
    pub ids: Vec<i64>,
    pub way: Option<String>,
}

async fn take_each(cx: &Cx, Goods { ids, way }: Goods) -> Result<()> {
    for id in ids {
        let stock = match way.as_deref() {
            Some("find") => cx.find(Good::ID.eq(id)).first().await?.map(|good| good.stock),
            Some("scan") => {
                cx.find(Filter::<Good>::all()).await?.iter().find(|good| good.id == id).map(|good| good.stock)
            }
            // It takes any error for a missing record.
            _ => cx.get::<Good>(id).await.ok().map(|good| good.stock),
        };
        let stock = stock.ok_or_else(|| Error::not_found("There is no such good."))?;
        pause().await;
        cx.update(id, GoodPatch { stock: Some(stock - 1) }).await?;
    }
    Ok(())
}

/// Take one of each.
#[operation]
pub async fn take(cx: &Cx, goods: Goods) -> Result<()> {
    take_each(cx, goods).await
}

/// The same, in a call that cannot be run again.
#[operation(outside_effects)]
pub async fn take_once(cx: &Cx, goods: Goods) -> Result<()> {
    take_each(cx, goods).await
}

/// Open a basket, unless two are empty.
#[operation]
pub async fn open_basket(cx: &Cx) -> Result<()> {
    let empty = cx.find(!Line::BASKET.inverse().exists()).count().await?;
    pause().await;
    if empty >= 2 { Err(Error::conflict("Two are empty.")) } else { cx.create(NewBasket::new()).await.map(drop) }
}

async fn world() -> World {
    World::of(App::new("isolation", "1.0.0").modules_in(module_path!())).await
}

async fn succeeded(api: &Api, calls: impl IntoIterator<Item = (&'static str, Json)>) -> usize {
    let answers = join_all(calls.into_iter().map(|(line, body)| api.rest(line, body))).await;
    assert!(answers.iter().all(|answer| [200, 201, 409].contains(&answer.status)), "{answers:?}");
    answers.iter().filter(|answer| answer.status != 409).count()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hook_that_adds_up_lines_misses_none() {
    let World { app: _app, admin } = world().await;
    admin.fill("basket", [json!({}), json!({})]).await;
    let lines = (0..16).map(|at| {
        ("POST entities/line", json!({"basket_id": at % 2 + 1, "price": if at < 2 { "17.75" } else { "10.00" }}))
    });
    assert_eq!(succeeded(&admin, lines).await, 16);
    assert_eq!(admin.column("basket", "total", json!({})).await, json!(["87.75", "87.75"]));

    let ids = items(&admin.column("line", "id", json!({})).await).into_iter().zip(1..);
    let moves = ids.map(|(id, at)| admin.update("line", id, json!({"basket_id": at % 4 / 2 + 1, "price": at})));
    join_all(moves).await.into_iter().for_each(|moved| drop(moved.unwrap()));
    assert_eq!(admin.column("basket", "total", json!({})).await, json!(["68.00", "68.00"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn only_one_of_the_bookings_of_a_room_succeeds() {
    let World { app: _app, admin } = world().await;
    let bookings =
        (0..12).map(|at| ("POST entities/booking", json!({"room": (at % 2).to_string(), "from": at, "until": 20})));
    assert_eq!(succeeded(&admin, bookings).await, 2);
    assert_eq!(succeeded(&admin, vec![("POST operations/open_basket", json!({})); 8]).await, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn orders_for_two_goods_in_opposite_order_all_succeed() {
    let World { app, admin } = world().await;
    admin.fill("good", [json!({"stock": 100}), json!({"stock": 100})]).await;
    let ids = |at: usize| if at.is_multiple_of(2) { vec![1, 2] } else { vec![2, 1] };
    for ways in [&["get"][..], &["find"], &["get", "find", "scan"]] {
        let orders = (0..12).map(|at| ("POST operations/take", json!({"ids": ids(at), "way": ways[at % ways.len()]})));
        assert_eq!(succeeded(&admin, orders).await, 12, "{ways:?}");
    }
    let client = app.admin();
    let typed =
        (0..4).map(|at| client.transact(async move |cx| take_each(cx, Goods { ids: ids(at), way: None }).await));
    assert!(join_all(typed).await.iter().all(Result::is_ok));
    assert_eq!(admin.column("good", "stock", json!({})).await, json!([60, 60]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plain_write_is_not_lost_under_a_handler_that_has_read_before_it() {
    let World { app: _app, admin } = world().await;
    admin.fill("good", vec![json!({"stock": 0}); 100]).await;
    for (operation, way) in [("POST operations/take", "find"), ("POST operations/take_once", "scan")] {
        let takes = (0..6).map(|_| (operation, json!({"ids": [1, 1], "way": way})));
        let add = json!({"stock": {"add": 1}});
        // One of them writes more records than it can name.
        let all = json!({"steps": [{"action": "update", "entity": "good", "filter": {"id": {"gt": 0}}, "data": add}], "confirm": true});
        let adds = (0..11).map(|_| ("PATCH entities/good/1", add.clone())).chain([("POST changes", all)]);
        assert_eq!(join(succeeded(&admin, takes), succeeded(&admin, adds)).await, (6, 12), "{operation}");
        assert_eq!(admin.read("good", 1).await["stock"], 0, "{operation}");
    }
}

#[tokio::test]
async fn a_record_can_be_deleted_whose_children_have_a_hook_that_updates_it() {
    let World { app: _app, admin } = world().await;
    admin.create("basket", json!({})).await;
    admin.fill("line", vec![json!({"basket_id": 1, "price": 2}); 2]).await;
    assert_eq!(admin.delete("basket", 1).await.unwrap()["deleted"], 3);
    assert_eq!(admin.ok("get_record", json!({"entity": "basket", "id": 1, "deleted": "only"})).await["total"], "4.00");
    assert_eq!(admin.restore("basket", 1).await.unwrap()["total"], "4.00");
    assert_eq!(admin.count("line").await, 2);
}

#[tokio::test]
async fn an_error_from_a_hook_names_it() {
    let World { app: _app, admin } = world().await;
    let booking = json!({"entity": "booking", "data": {"room": "A", "from": 1, "until": 2}});
    admin.ok("create_record", booking.clone()).await;
    let own = json!({"detail": "The room is taken.", "hook": "the before_write hook of booking"});
    assert_has(&admin.refused("create_record", booking).await.0, own);
    // An import looks at references only at its end.
    let passed_on = admin.put("POST entities/line/-/import?name=lines.csv", "basket_id,price\n7,1.00\n").await.body;
    Refusal(passed_on).is(404, "No basket has the id 7. This arose in the after_write hook of line.");
}
