//! Get, list, count, patch and delete, with their metadata and their events, once for every entity. Creating is in
//! [`super::create`].

use std::fmt::Display;

use futures_util::future::BoxFuture;
use poem_openapi::types::{ParseFromJSON, ToJSON};
use sea_orm::sea_query::{Expr, ExprTrait, ValueType};
use sea_orm::{
    ConnectionTrait, DbErr, EntityName, EntityTrait, FromQueryResult, Iterable, ModelTrait, QueryFilter, Select,
    SqlErr, Value,
};
use uuid::Uuid;

use super::change::{Change, LockMode};
use super::scope::Scope;
use crate::error::{Code, Error, Result};
use crate::http::{Body, Count, Counted, Listed, Listing, NoContent, Page, Reply, RequestPath};
use crate::ids::LedgerId;
use crate::store::rules::columns::{differ_for_rules, is_account};
use crate::store::search::{Candidates, id_of};
use crate::store::tags::TagScope;
use crate::store::{sql, with_timeout};
use crate::values::{Metadata, Time};

/// What must be unique among an entity's rows, and how a row that breaks the unique index is refused.
pub struct Uniqueness {
    /// This completes the message "Another account has this …".
    pub fields: &'static str,
    pub refusal: Code,
}

/// A row that is also its own response. Its table has the columns `id`, `created_at`, `updated_at` and `deleted_at`.
pub trait Resource:
    Listed + ModelTrait<Entity = Self::Table> + FromQueryResult + ParseFromJSON + ToJSON + PartialEq + Sync + 'static
{
    type Table: EntityTrait<Model = Self, ActiveModel: From<Self> + Send>;
    type Id: Copy + Display + From<Uuid> + Into<Value> + Send + Sync;
    type Scope: Scope;
    type New: Send;

    /// What the entity is called in messages and in the types of events.
    const NOUN: &str;
    /// The refusal for an id that names no row.
    const MISSING: Code = Code::NotFound;
    const UNIQUE: Option<Uniqueness> = None;
    const CREATE_LOCK: LockMode = LockMode::Shared;
    /// Whether its changes are published as events.
    const IS_ANNOUNCED: bool = true;

    /// Reads what a batch of bodies names in other rows, and leaves it in them for [`Resource::build`].
    fn load_referenced(_: &Change, _: &Self::Scope, _: Vec<&mut Self::New>) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Checks a body and makes a row of it.
    fn build(
        change: &Change,
        scope: &Self::Scope,
        new: Self::New,
        id: Self::Id,
        now: Time,
    ) -> impl Future<Output = Result<Self>> + Send;

    /// What the unique index has of the row. Batches insert in this order, so that two cannot wait for each other.
    fn unique_key(&self) -> &str {
        ""
    }

    /// Inserts what comes with new rows.
    fn after_insert(_: &[&Self], _: &mut Change, _: &Self::Scope) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Fills in what responses have from other tables.
    fn load_related(_: &impl ConnectionTrait, _: &mut [Self]) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Refuses a delete, or removes what goes with the row.
    fn before_delete(&self, _: &mut Change, _: &Self::Scope) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// A body that changes an `R`.
pub trait Patch<R: Resource>: Send + 'static {
    fn apply(self, row: &mut R, change: &Change, scope: &R::Scope) -> impl Future<Output = Result<()>> + Send;
}

/// A boxed future is proved to be `Send` once, and not again for each route. See [`crate::erased`].
type Handler<T> = BoxFuture<'static, T>;

pub fn get<R: Resource>(path: RequestPath) -> Handler<Result<Reply<R>>> {
    Box::pin(async move {
        let id = id_in_path::<R>(&path)?;
        let scope = R::Scope::of(&path, Code::NotFound).await?;
        Ok(Reply::of(&by_id(&path.tenant.shared_reads(), &scope, id).await?))
    })
}

pub fn list<R: Resource>(path: RequestPath, listing: Listing<R>) -> Handler<Result<Reply<Page<R>>>> {
    Box::pin(async move { list_where(&R::Scope::of(&path, Code::NotFound).await?, listing, Expr::value(true)).await })
}

pub async fn list_where<R: Resource>(scope: &R::Scope, listing: Listing<R>, condition: Expr) -> Result<Reply<Page<R>>> {
    let db = &scope.tenant().db().reader;
    let candidates = Candidates::new(all::<R>(scope).filter(condition), Some(tag_scope::<R>(scope)));
    let mut rows = listing.rows(db, candidates).await?;
    R::load_related(db, &mut rows).await?;
    Ok(Reply::of(&listing.page(rows, id_of)))
}

pub fn count<R: Resource>(path: RequestPath, listing: Listing<Counted<R>>) -> Handler<Result<Count>> {
    Box::pin(async move {
        let scope = R::Scope::of(&path, Code::NotFound).await?;
        listing.count(&path.tenant.db().reader, Candidates::new(all::<R>(&scope), Some(tag_scope::<R>(&scope)))).await
    })
}

pub fn update<R: Resource>(path: RequestPath, Body(patch): Body<impl Patch<R>>) -> Handler<Result<Reply<R>>> {
    Box::pin(async move { Ok(Reply::of(&update_row(path, patch).await?)) })
}

pub async fn update_row<R: Resource>(path: RequestPath, patch: impl Patch<R>) -> Result<R> {
    let id = id_in_path::<R>(&path)?;
    let scope = R::Scope::of(&path, Code::NotFound).await?;
    let mut change = Change::begin(&scope, LockMode::Exclusive).await?;
    let old: R = by_id(&change.db, &scope, id).await?;
    let mut row = old.clone();
    patch.apply(&mut row, &change, &scope).await?;
    replace(&mut change, &scope, &old, &mut row).await?;
    change.commit().await?;
    Ok(row)
}

pub fn delete<R: Resource>(path: RequestPath) -> Handler<Result<NoContent>> {
    Box::pin(async move {
        let id = id_in_path::<R>(&path)?;
        let scope = R::Scope::of(&path, Code::NotFound).await?;
        let mut change = Change::begin(&scope, LockMode::Exclusive).await?;
        let row: R = by_id(&change.db, &scope, id).await?;
        remove(&mut change, &scope, row).await?;
        change.commit().await?;
        Ok(NoContent::Done)
    })
}

/// Writes a changed row with its tags and its event. It does nothing if `row` equals `old`.
pub async fn replace<R: Resource>(change: &mut Change, scope: &R::Scope, old: &R, row: &mut R) -> Result<()> {
    if row != old {
        set_to_now(row, "updated_at");
        save(change, scope, old, row).await?;
        tag_scope::<R>(scope).retag(&change.db, id_of(row), [&metadata(old), &metadata(row)]).await?;
        announce(change, "updated", row);
    }
    Ok(())
}

/// Marks a row as deleted, removes its tags and announces that.
pub async fn remove<R: Resource>(change: &mut Change, scope: &R::Scope, mut row: R) -> Result<()> {
    row.before_delete(change, scope).await?;
    let old = row.clone();
    set_to_now(&mut row, "deleted_at");
    save(change, scope, &old, &row).await?;
    tag_scope::<R>(scope).retag(&change.db, id_of(&row), [&metadata(&row), &None]).await?;
    announce(change, "deleted", &row);
    Ok(())
}

pub async fn by_id<R: Resource>(db: &impl ConnectionTrait, scope: &R::Scope, id: R::Id) -> Result<R> {
    // A plan that was made while the table was small could otherwise read the whole scope through another index.
    let is_in_scope = sql::unindexed(scope.row_condition().and(Expr::col("deleted_at").is_null()));
    let found = first(db, R::Table::find().filter(Expr::col("id").eq(id)).filter(is_in_scope)).await?;
    found.ok_or_else(|| R::MISSING.because(format!("There is no {} {id} here.", R::NOUN)))
}

/// Finds the row whose id a body has in `field`, or refuses that field with the code `missing`.
pub async fn referenced<R: Resource>(
    change: &Change,
    scope: &R::Scope,
    id: R::Id,
    field: &str,
    missing: Code,
) -> Result<R> {
    let found = find(&change.db, scope, Expr::col("id").eq(id)).await?;
    found.ok_or_else(|| names_none::<R>(field, missing))
}

pub fn names_none<R: Resource>(field: &str, missing: Code) -> Error {
    missing.field(field, format!("names no {} here", R::NOUN))
}

/// Refuses a delete while any row meets the condition.
pub async fn refuse_if_used<R: Resource>(
    change: &Change,
    scope: &R::Scope,
    condition: Expr,
    refusal: Code,
) -> Result<()> {
    match find::<R>(&change.db, scope, condition).await? {
        Some(user) => Err(refusal.because(format!("It cannot be deleted while {} {} uses it.", R::NOUN, id_of(&user)))),
        None => Ok(()),
    }
}

pub async fn find<R: Resource>(db: &impl ConnectionTrait, scope: &R::Scope, condition: Expr) -> Result<Option<R>> {
    first(db, all::<R>(scope).filter(condition)).await
}

async fn first<R: Resource>(db: &impl ConnectionTrait, select: Select<R::Table>) -> Result<Option<R>> {
    let mut found = with_timeout(select.one(db)).await?;
    R::load_related(db, found.as_mut_slice()).await?;
    Ok(found)
}

/// Selects the rows within a scope that have not been deleted.
pub fn all<R: Resource>(scope: &R::Scope) -> Select<R::Table> {
    R::Table::find().filter(scope.row_condition()).filter(Expr::col("deleted_at").is_null())
}

/// A route names the id of its entity after the noun, as in `account_type_id`.
fn id_in_path<R: Resource>(path: &RequestPath) -> Result<R::Id> {
    path.id(&format!("{}_id", R::NOUN.replace(' ', "_")))
}

fn set_to_now<R: Resource>(row: &mut R, column: &str) {
    if let Some(column) = sql::column::<R::Table>(column) {
        row.set(column, Time::now().into());
    }
}

/// Writes the whole row, behind a barrier if the change could forbid a posting.
async fn save<R: Resource>(change: &Change, scope: &R::Scope, old: &R, row: &R) -> Result<()> {
    if differ_for_rules(old, row) {
        // The only such row that is not within a ledger is the ledger's own.
        let ledger_id = scope.ledger().map_or(LedgerId(id_of(row)), |ledger| ledger.ledger_id);
        change.barrier_for(ledger_id, is_account::<R>().then(|| id_of(row).into())).await?;
    }
    let mut update = R::Table::update_many();
    for column in <R::Table as EntityTrait>::Column::iter() {
        update = update.col_expr(column, row.get(column).into());
    }
    update.filter(Expr::col("id").eq(id_of(row))).exec(&change.db).await.map_err(write_error::<R>)?;
    Ok(())
}

pub(super) fn announce<R: Resource>(change: &mut Change, action: &str, row: &R) {
    if R::IS_ANNOUNCED {
        change.announce(R::NOUN, action, &row.to_json());
    }
}

pub(super) fn tag_scope<R: Resource>(scope: &R::Scope) -> TagScope {
    TagScope::new(R::Table::default().table_name(), scope.owner_id())
}

pub fn metadata<M: ModelTrait>(row: &M) -> Option<Metadata> {
    let value = row.get(sql::column::<M::Entity>("metadata")?);
    <Metadata as ValueType>::try_from(value).ok()
}

/// The refusal of a row that breaks a unique index.
pub(super) fn duplicate<R: Resource>() -> Error {
    match R::UNIQUE {
        Some(Uniqueness { fields, refusal }) => refusal.because(format!("Another {} has this {fields}.", R::NOUN)),
        None => Error::internal(format!("a {} breaks a unique index", R::NOUN)),
    }
}

fn write_error<R: Resource>(error: DbErr) -> Error {
    match error.sql_err() {
        Some(SqlErr::UniqueConstraintViolation(_)) => duplicate::<R>(),
        _ => error.into(),
    }
}
