//! The digests in the table `tags`, and the migration that gives earlier rows theirs.

use sea_orm_migration::prelude::*;
use sea_orm_migration::sea_orm::prelude::{Json, Uuid};
use sea_orm_migration::sea_orm::{ConnectionTrait, QueryResult};

/// Rows read, and tags written, in one statement.
const PAGE: usize = 2000;

/// Stands for rows of `table`, within what `owner` names, whose `field` is `value`. It is stored, so it never changes.
pub fn tag(table: &str, owner: &[u8], field: &str, value: &str) -> i64 {
    let (mut hasher, mut digest) = (blake3::Hasher::new(), [0; 8]);
    for part in [table.as_bytes(), owner, field.as_bytes(), value.as_bytes()] {
        hasher.update(&(part.len() as u32).to_be_bytes()).update(part);
    }
    hasher.finalize_xof().fill(&mut digest);
    i64::from_be_bytes(digest)
}

/// A field, and the SQL for its value.
type Field = (&'static str, &'static str);

/// A table, the column that names its rows' owner, and what is tagged in it besides metadata.
const TAGGED: [(&str, &str, &[Field]); 6] = [
    ("organizations", "tenant_id", &[]),
    ("ledgers", "organization_id", &[]),
    ("assets", "ledger_id", &[]),
    ("accounts", "ledger_id", &[]),
    ("postings", "ledger", &[("route", "route"), ("status", STATUS), ("legs", "CASE kind WHEN 1 THEN legs END")]),
    ("operations", "balance", &[]),
];

/// Of a hold, which is kind 1, that is not committed (2): cancelled (3) or still open.
const STATUS: &str = "CASE kind WHEN 1 THEN CASE \
    (SELECT kind FROM postings later WHERE later.ledger = postings.ledger AND subject = postings.id AND kind IN (2, 3)) \
    WHEN 2 THEN NULL WHEN 3 THEN 'CANCELED' ELSE 'PENDING' END END";

pub struct Backfill;

impl MigrationName for Backfill {
    fn name(&self) -> &str {
        "0003_tags"
    }
}

#[async_trait::async_trait]
impl MigrationTrait for Backfill {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        let db = manager.get_connection();
        for (table, owner, others) in TAGGED {
            let is_journal = matches!(table, "postings" | "operations");
            let order = if is_journal { vec![owner, "id"] } else { vec!["id"] };
            let mut select = Query::select();
            select.columns(["id", "metadata"]).expr_as(Expr::col(owner), "owner").from(table);
            select.expr_as(Expr::cust(if is_journal { "ledger" } else { "0" }), "number").limit(PAGE as u64);
            others.iter().for_each(|(field, value)| _ = select.expr_as(Expr::cust(*value), *field));
            select.order_by_columns(order.iter().map(|column| (*column, Order::Asc)));
            let mut rows = db.query_all(&select).await?;
            while let Some(last) = rows.last() {
                let tags = rows.iter().map(|row| tags_of(table, owner, others, row)).collect::<Result<Vec<_>, _>>()?;
                for tags in tags.concat().chunks(PAGE) {
                    let mut insert = Query::insert();
                    insert.into_table("tags").columns(["digest", "id", "ledger"]);
                    insert.values_from_panic(tags.iter().cloned());
                    db.execute(insert.on_conflict(OnConflict::columns(["digest", "id"]).do_nothing().to_owned()))
                        .await?;
                }
                let place = [owner_of(owner, last)?.1, last.try_get::<Uuid>("", "id")?.into()];
                let place = Expr::tuple(place.into_iter().skip(2 - order.len()).map(Expr::value));
                let after = Expr::tuple(order.iter().map(|column| Expr::col(*column))).gt(place);
                rows = db.query_all(select.clone().and_where(after)).await?;
            }
        }
        Ok(())
    }
}

fn owner_of(column: &str, row: &QueryResult) -> Result<(Vec<u8>, Value), DbErr> {
    match column {
        "tenant_id" => row.try_get("", "owner").map(|id: String| (id.clone().into_bytes(), id.into())),
        "ledger" => row.try_get("", "owner").map(|number: i32| (number.to_be_bytes().into(), number.into())),
        "balance" => row.try_get("", "owner").map(|number: i64| (number.to_be_bytes().into(), number.into())),
        _ => row.try_get("", "owner").map(|id: Uuid| (id.into_bytes().into(), id.into())),
    }
}

fn tags_of(table: &str, owner: &str, others: &[Field], row: &QueryResult) -> Result<Vec<[Expr; 3]>, DbErr> {
    let mut pairs = Vec::new();
    if let Some(Json::Object(metadata)) = row.try_get("", "metadata")? {
        pairs.extend(
            metadata.iter().filter_map(|(key, value)| Some((format!("metadata.{key}"), value.as_str()?.into()))),
        );
    }
    for (field, _) in others {
        match (*field, row.try_get::<Option<String>>("", field)?.filter(|value| !value.is_empty())) {
            // A hold's payees, which have no operation yet.
            ("legs", Some(legs)) => {
                let legs: Json = legs.parse().map_err(|error| DbErr::Json(format!("{error}")))?;
                let payees = legs.as_array().into_iter().flatten().filter(|leg| leg[1] == "credit");
                pairs.extend(payees.map(|leg| ("payee".into(), format!("{}", leg[0]))));
            }
            (_, value) => pairs.extend(value.map(|value| (String::from(*field), value))),
        }
    }
    let (owner, id, ledger): (_, Uuid, i32) =
        (owner_of(owner, row)?.0, row.try_get("", "id")?, row.try_get("", "number")?);
    Ok(pairs.iter().map(|(field, value)| [tag(table, &owner, field, value).into(), id.into(), ledger.into()]).collect())
}
