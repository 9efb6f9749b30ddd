//! Reports, which run in the background.

use std::{collections::BTreeMap, io::Cursor, time::Duration};

use onefold::{chrono::Months, prelude::*};

use super::Invoice;

#[input]
pub struct ReportRequest {
    #[field(range = 1900..=9000)]
    pub year: i32,
    /// A pause after each month, which spares a busy database.
    #[field(range = 0..=5_000, default = 0)]
    pub pause_ms: u32,
}

#[output]
pub struct SalesReport {
    pub total: Decimal<2>,
    /// The highest revenue first.
    pub countries: Vec<CountryRevenue>,
}

#[output]
pub struct CountryRevenue {
    pub country: Option<String>,
    pub revenue: Decimal<2>,
}

/// Add up a year's invoices by billing country, of those that you may see. The run has the table as a CSV artifact.
#[operation(access = role(sales), read_only, background, retries = 2)]
pub async fn sales_report(run: &Run, request: ReportRequest) -> Result<SalesReport> {
    let new_year = Date::from_ymd_opt(request.year, 1, 1).ok_or_else(|| Error::field("year", "Is not a year."))?;
    let mut revenues = BTreeMap::<_, Decimal<2>>::new();
    run.phase("Reading invoices");
    for month in 0..12 {
        let [first, next] = [month, month + 1].map(|months| new_year + Months::new(months));
        let in_month = Invoice::INVOICE_DATE.gte(first).and(Invoice::INVOICE_DATE.lt(next));
        let invoices = run.read(async |cx| cx.find(in_month).await).await?;
        run.usage("invoices", invoices.len() as f64);
        for Invoice { billing_country, total, .. } in invoices {
            *revenues.entry(billing_country).or_default() += total;
        }
        run.progress((month + 1).into(), 12);
        onefold::tokio::time::sleep(Duration::from_millis(request.pause_ms.into())).await;
    }
    let mut countries: Vec<_> =
        revenues.into_iter().map(|(country, revenue)| CountryRevenue { country, revenue }).collect();
    countries.sort_by_key(|each| std::cmp::Reverse(each.revenue));
    run.event(&format!("Found sales in {} countries.", countries.len()));

    run.phase("Writing the table");
    let rows = countries.iter().map(|each| [json!(each.country), json!(each.revenue)]);
    run.artifact(&format!("sales-{}.csv", request.year), Cursor::new(onefold::csv(["country", "revenue"], rows)?))
        .await?;
    Ok(SalesReport { total: countries.iter().map(|each| each.revenue).sum(), countries })
}
