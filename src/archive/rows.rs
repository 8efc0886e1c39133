//! Any table's row as JSON, and back.

use anyhow::{Context, bail};
use partida_migration::search_form;
use sea_orm::sea_query::{InsertStatement, OnConflict, Query};
use sea_orm::{ColumnTrait, ColumnType, EntityTrait, IdenStatic, Iterable, ModelTrait, Value as Sql};
use serde_json::{Map, Value, from_value, json};
use uuid::Uuid;

use crate::values::Time;

pub type Row = Map<String, Value>;

/// Columns that mean something only within one database.
const LOCAL_COLUMNS: [&str; 3] = ["number", "ledger", "tenant_id"];
/// The column `search_x` has the search form of the column `x`. It is not exported, since an import computes it anew.
const SEARCH_PREFIX: &str = "search_";

pub fn to_json<M: ModelTrait>(row: &M) -> anyhow::Result<Row> {
    let is_exported = |name: &str| !LOCAL_COLUMNS.contains(&name) && !name.starts_with(SEARCH_PREFIX);
    let columns = <M::Entity as EntityTrait>::Column::iter().filter(|column| is_exported(column.as_str()));
    let mut exported = Row::new();
    for column in columns {
        let value = match row.get(column) {
            Sql::Bool(flag) => json!(flag),
            Sql::SmallInt(number) => json!(number),
            Sql::BigInt(number) => json!(number),
            Sql::String(text) => json!(text),
            Sql::Uuid(id) => json!(id),
            Sql::ChronoDateTimeUtc(time) => json!(time.map(Time)),
            Sql::Json(json) => json!(json),
            other => bail!("no JSON for {other:?}"),
        };
        exported.insert(column.as_str().into(), value);
    }
    Ok(exported)
}

/// A row that is there already is left as it is, so an import can be run again.
pub fn insert<E: EntityTrait>(rows: &[Row]) -> anyhow::Result<InsertStatement> {
    let columns = || E::Column::iter().filter(|column| column.as_str() != "number");
    let mut insert = Query::insert();
    insert.into_table(E::default()).columns(columns());
    for row in rows {
        let mut values = Vec::new();
        for column in columns() {
            let value = match column.as_str().strip_prefix(SEARCH_PREFIX) {
                Some(source) => json!(row.get(source).and_then(Value::as_str).map(search_form)),
                None => row.get(column.as_str()).cloned().unwrap_or_default(),
            };
            let value = from_json(column.def().get_column_type(), value)
                .with_context(|| format!("`{}` is wrong", column.as_str()))?;
            values.push(value.into());
        }
        insert.values(values)?;
    }
    Ok(insert.on_conflict(OnConflict::new().do_nothing().to_owned()).take())
}

fn from_json(kind: &ColumnType, value: Value) -> anyhow::Result<Sql> {
    Ok(match kind {
        ColumnType::Boolean => Sql::Bool(from_value(value)?),
        ColumnType::SmallInteger => Sql::SmallInt(from_value(value)?),
        ColumnType::BigInteger => Sql::BigInt(from_value(value)?),
        ColumnType::Uuid => from_value::<Option<Uuid>>(value)?.into(),
        ColumnType::TimestampWithTimeZone => from_value::<Option<Time>>(value)?.into(),
        ColumnType::Json => Some(value).filter(|value| !value.is_null()).into(),
        _ => Sql::String(from_value(value)?),
    })
}
