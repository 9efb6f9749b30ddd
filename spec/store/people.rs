//! Who works at the store, and who buys from it.

use onefold::prelude::*;

/// Someone who works at the store.
#[entity(soft_delete)]
#[access(read = role(sales))]
pub struct Employee {
    #[field(key)]
    pub employee_id: i64,
    #[field(len = ..=40, label, search)]
    pub last_name: String,
    #[field(len = ..=40, label, search)]
    pub first_name: String,
    /// The job title.
    #[field(len = ..=60)]
    pub title: Option<String>,
    #[field(references = Employee, relation = manager, inverse = reports)]
    pub reports_to: Option<i64>,
    #[field(read = role(admin))]
    pub birth_date: Option<Date>,
    pub hire_date: Option<Date>,
    #[field(len = ..=70)]
    pub address: Option<String>,
    #[field(len = ..=40)]
    pub city: Option<String>,
    #[field(len = ..=40)]
    pub state: Option<String>,
    #[field(len = ..=40)]
    pub country: Option<String>,
    #[field(len = ..=10)]
    pub postal_code: Option<String>,
    #[field(len = ..=24, withheld)]
    pub phone: Option<String>,
    #[field(len = ..=24)]
    pub fax: Option<String>,
    /// The email with which they sign in.
    #[field(email, len = ..=254, search)]
    pub email: Option<String>,
}

/// Someone who buys from the store.
#[entity(soft_delete)]
#[access(
    read = role(sales) && support_rep.chain(manager).some(email == caller.email),
    update = role(sales) && support_rep.email == caller.email,
)]
pub struct Customer {
    #[field(key)]
    pub customer_id: i64,
    #[field(len = ..=40, label, search)]
    pub first_name: String,
    #[field(len = ..=40, label, search)]
    pub last_name: String,
    #[field(len = ..=80, search)]
    pub company: Option<String>,
    #[field(len = ..=70)]
    pub address: Option<String>,
    #[field(len = ..=40)]
    pub city: Option<String>,
    #[field(len = ..=40)]
    pub state: Option<String>,
    #[field(len = ..=40)]
    pub country: Option<String>,
    #[field(len = ..=10)]
    pub postal_code: Option<String>,
    #[field(len = ..=24)]
    pub phone: Option<String>,
    #[field(len = ..=24)]
    pub fax: Option<String>,
    #[field(email, len = ..=254, unique, ignore_case, search)]
    pub email: String,
    /// The employee who looks after them.
    #[field(references = Employee, inverse = customers)]
    pub support_rep_id: Option<i64>,
    /// The sum of their invoices.
    #[field(computed = invoices.sum(total))]
    pub spent: Decimal<2>,
}
