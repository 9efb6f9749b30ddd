//! Arithmetic on decimals in handlers.

use onefold::prelude::*;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::support::*;

/// Goods at a price.
#[entity]
pub struct Item {
    #[field(key)]
    pub id: i16,
    pub price: Decimal<2>,
    pub discount: Decimal<3>,
    pub quantity: i16,
    pub ordered: Option<i16>,
    pub extra: Json,
    #[field(computed = price * quantity * (1 - discount))]
    pub amount: Decimal<2>,
}

#[input]
pub struct Split {
    pub total: Decimal<2>,
    pub factor: Decimal<2>,
    pub ways: i16,
}

/// Store a share of a product.
#[operation]
pub async fn split(cx: &Cx, Split { total, factor, ways }: Split) -> Result<Decimal<2>> {
    let item = cx.create(NewItem::new("18.00".parse()?, dec!(0.000), 1, json!({}))).await?;
    let price = Some((total * factor / ways).round());
    Ok(cx.update(item.id, ItemPatch { price, ..Default::default() }).await?.price)
}

fn app() -> App {
    App::new("money", "1.0.0").modules_in(module_path!())
}

#[test]
fn the_operators_keep_every_digit_until_they_are_rounded() {
    let (price, two) = (dec!(7.75), dec!(2.000));
    assert_eq!((two * price).round(), dec!(15.50));
    assert_eq!(
        [price * 2, 2_i32 * price, price + price, -(-price - price), (price + price * dec!(1.0)).round()],
        [dec!(15.50); 5]
    );
    let half = dec!(-0.25) / 10;
    assert_eq!(
        [half.round(), half.round_even(), half.round_down(), half.round_up()],
        [dec!(-0.03), dec!(-0.02), dec!(-0.02), dec!(-0.03)]
    );
    assert_eq!(
        (price.round::<4>().to_string(), price.round::<1>(), price.round::<0>()),
        ("7.7500".into(), dec!(7.8), dec!(8))
    );
    assert_eq!([dec!(0.004); 3].iter().map(|part| *part * dec!(1.0)).sum::<Unrounded>().round(), dec!(0.01));
    assert_eq!(
        (Decimal::from(3), dec!(-1_000.5).abs(), [price; 2].iter().sum()),
        (dec!(3.00), dec!(1000.5), dec!(15.50))
    );
    assert_eq!((dec!(9999999999999999.99) * dec!(0.9999999999999999)).round(), dec!(9999999999999998.99));
}

#[tokio::test]
async fn a_handler_gets_what_the_database_computes() {
    let (world, rng) = (World::of(app()).await, &mut StdRng::seed_from_u64(5));
    let items = (0..200).map(|_| {
        let (price, discount) = (rng.random_range(-99_999..99_999), rng.random_range(0..8) * 125);
        NewItem::new(Decimal::from_units(price), Decimal::from_units(discount), rng.random(), json!(1))
    });
    let items: Vec<_> = items.collect();
    let check = async |cx: &Cx| {
        for item in &items {
            cx.create(NewItem { ordered: Some(7), ..item.clone() }).await?;
        }
        for (item, amount) in cx.find(Filter::all()).with(Item::AMOUNT).await? {
            assert_eq!(Some((item.price * item.quantity * (1 - item.discount)).round()), amount, "{item:?}");
        }
        let counts = [Item::QUANTITY.gt(Item::ORDERED), Item::QUANTITY.gt(7)].map(|filter| cx.find(filter).count());
        for count in counts {
            assert_eq!(count.await? as usize, items.iter().filter(|item| item.quantity > 7).count());
        }
        Ok(())
    };
    world.app.admin().transact(check).await.unwrap();
    let squares = json!({"entity": "item", "measures": {"sum": "sum(quantity * quantity)"}});
    let sum: i64 = items.iter().map(|item| i64::from(item.quantity).pow(2)).sum();
    assert_eq!(world.admin.ok("aggregate_records", squares).await["groups"][0]["sum"], sum);
    world.admin.update("item", 1, json!({"quantity": 32_768})).await.unwrap_err().is(422, "from -32768 to 32767");
}

#[tokio::test]
async fn an_overflow_or_a_division_by_zero_fails_the_call_and_stores_nothing() {
    let World { app, admin } = World::of(app()).await;
    let split = |total, ways| json!({"total": total, "factor": total, "ways": ways});
    admin.refused("split", split("9999999999.99", 1)).await.is(422, "eighteen digits");
    admin.refused("split", split("9999999999999999.99", 1)).await.is(422, "eighteen digits");
    admin.refused("split", split("1.00", 0)).await.is(422, "divided by zero");
    let error = app.admin().transact(async |_| Ok(dec!(9999999999999999.99) + dec!(0.01))).await.unwrap_err();
    assert_eq!((error.code().status(), admin.count("item").await), (422, json!(0)));
    assert_eq!(admin.ok("split", split("10.00", 3)).await["result"], "33.33");
    let preview = admin.ok("split", json!({"total": "10.00", "factor": 1, "ways": 3, "dry_run": true})).await;
    assert_has(&preview, json!({"dry_run": true, "result": "3.33"}));
}
