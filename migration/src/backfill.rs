//! Makes the rows of release 0.1.0 searchable: names by their search form, and metadata by its numbers and booleans.

use std::collections::BTreeMap;

use sea_orm_migration::prelude::*;
use sea_orm_migration::sea_orm::prelude::Uuid;
use sea_orm_migration::sea_orm::{ConnectionTrait, QueryResult};
use serde_json::value::RawValue;

use crate::search::{number_tag, search_form, text_tag};

/// Rows read, or written, in one statement.
const PAGE: usize = 2000;

const NAMES: [(&str, &str); 4] = [
    ("organizations", "legal_name"),
    ("organizations", "doing_business_as"),
    ("ledgers", "name"),
    ("accounts", "name"),
];

/// Each table with metadata, and the column that says whose its rows are.
const TAGGED: [(&str, &str); 14] = [
    ("organizations", "tenant_id"),
    ("webhooks", "tenant_id"),
    ("ledgers", "organization_id"),
    ("assets", "ledger_id"),
    ("asset_rates", "ledger_id"),
    ("portfolios", "ledger_id"),
    ("segments", "ledger_id"),
    ("account_types", "ledger_id"),
    ("accounts", "ledger_id"),
    ("operation_routes", "ledger_id"),
    ("transaction_routes", "ledger_id"),
    ("periods", "ledger_id"),
    ("postings", "ledger"),
    ("operations", "balance"),
];

pub struct Backfill;

impl MigrationName for Backfill {
    fn name(&self) -> &str {
        "0005_search_backfill"
    }
}

#[async_trait::async_trait]
impl MigrationTrait for Backfill {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        for (table, column) in NAMES {
            fill_search_forms(manager.get_connection(), table, column).await?;
        }
        for (table, owner) in TAGGED {
            tag_metadata(manager.get_connection(), table, owner).await?;
        }
        Ok(())
    }
}

async fn fill_search_forms(db: &impl ConnectionTrait, table: &'static str, column: &'static str) -> Result<(), DbErr> {
    let mut after = Uuid::nil();
    loop {
        let mut select = Query::select();
        select.columns(["id", column]).from(table).and_where(Expr::col(column).is_not_null());
        select.and_where(Expr::col("id").gt(after)).order_by("id", Order::Asc).limit(PAGE as u64);
        let mut forms = Vec::new();
        for row in db.query_all(&select).await? {
            after = row.try_get("", "id")?;
            forms.push((after, search_form(&row.try_get::<String>("", column)?)).into_value_tuple());
        }
        if forms.is_empty() {
            return Ok(());
        }
        let mut update = Query::update();
        update.table(table).from(TableRef::ValuesList(forms, "forms".into_iden()));
        update.value(format!("search_{column}"), Expr::col(("forms", "column2")));
        db.execute(update.and_where(Expr::col((table, "id")).equals(("forms", "column1")))).await?;
    }
}

async fn tag_metadata(db: &impl ConnectionTrait, table: &'static str, owner: &'static str) -> Result<(), DbErr> {
    let is_journal = matches!(table, "postings" | "operations");
    let mut select = Query::select();
    select.from(table).column((table, "id")).expr_as(Expr::col((table, owner)), "owner").limit(PAGE as u64);
    let metadata = if is_journal {
        let is_its = format!("amendments.ledger = {table}.ledger AND amendments.id = {table}.id");
        select.left_join("amendments", Expr::cust(is_its)).order_by((table, owner), Order::Asc);
        select.expr_as(Expr::col((table, "ledger")), "ledger_number");
        format!("CASE WHEN amendments.id IS NULL THEN {table}.metadata ELSE amendments.metadata END")
    } else {
        select.and_where(Expr::col("deleted_at").is_null()).expr_as(Expr::cust("0"), "ledger_number");
        "metadata".into()
    };
    select.expr_as(Expr::cust(format!("CAST({metadata} AS text)")), "json").order_by((table, "id"), Order::Asc);

    let mut rows = db.query_all(&select).await?;
    while let Some(last) = rows.last() {
        let mut tags = Vec::new();
        for row in &rows {
            let (id, ledger): (Uuid, i32) = (row.try_get("", "id")?, row.try_get("", "ledger_number")?);
            let digests = digests(table, &Owner::of(row, owner)?.bytes, row.try_get("", "json")?)?;
            tags.extend(digests.into_iter().map(|digest| [digest.into(), id.into(), ledger.into()]));
        }
        for tags in tags.chunks(PAGE) {
            let mut insert = Query::insert();
            insert.into_table("tags").columns(["digest", "id", "ledger"]).values_from_panic(tags.iter().cloned());
            db.execute(insert.on_conflict(OnConflict::columns(["digest", "id"]).do_nothing().to_owned())).await?;
        }
        let last_id: Uuid = last.try_get("", "id")?;
        let follows = if is_journal {
            let key = Expr::tuple([Expr::col((table, owner)), Expr::col((table, "id"))]);
            key.gt(Expr::tuple([Owner::of(last, owner)?.value, last_id.into()]))
        } else {
            Expr::col("id").gt(last_id)
        };
        rows = db.query_all(select.clone().and_where(follows)).await?;
    }
    Ok(())
}

/// The tags of the numbers and booleans in a row's metadata. Its strings have theirs already.
fn digests(table: &str, owner: &[u8], json: Option<String>) -> Result<Vec<i64>, DbErr> {
    let metadata: Option<BTreeMap<String, &RawValue>> =
        serde_json::from_str(json.as_deref().unwrap_or("null")).map_err(|error| DbErr::Json(error.to_string()))?;
    let digests = metadata.into_iter().flatten().filter_map(|(key, value)| match value.get() {
        flag @ ("true" | "false") => Some(text_tag(table, owner, &key, flag)),
        number if number.starts_with(|first: char| first == '-' || first.is_ascii_digit()) => {
            Some(number_tag(table, owner, &key, number))
        }
        _ => None,
    });
    Ok(digests.collect())
}

struct Owner {
    /// As it goes into a tag.
    bytes: Vec<u8>,
    value: Expr,
}

impl Owner {
    fn of(row: &QueryResult, column: &str) -> Result<Self, DbErr> {
        let owner = |bytes: &[u8], value: Value| Self { bytes: bytes.into(), value: value.into() };
        match column {
            "tenant_id" => row.try_get("", "owner").map(|id: String| owner(id.as_bytes(), id.as_str().into())),
            "ledger" => row.try_get("", "owner").map(|number: i32| owner(&number.to_be_bytes(), number.into())),
            "balance" => row.try_get("", "owner").map(|number: i64| owner(&number.to_be_bytes(), number.into())),
            _ => row.try_get("", "owner").map(|id: Uuid| owner(id.as_bytes(), id.into())),
        }
    }
}
