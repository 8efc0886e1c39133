//! Creates entities, any number in one database transaction. A single create is a batch of one.

use foldhash::HashSet;
use futures_util::future::BoxFuture;
use uuid::Uuid;

use super::change::Change;
use super::crud::{self, Resource};
use super::scope::Scope;
use crate::error::{Error, Result};
use crate::http::{Body, Created, Reply, RequestPath};
use crate::store::insert;
use crate::store::search::id_of;
use crate::values::Time;

/// For each body, in order, its new row or its refusal.
pub type Outcomes<R> = Vec<Result<R>>;

/// What one refusal means for the other items of its batch.
#[derive(Clone, Copy, PartialEq)]
pub enum OnRefusal {
    KeepOthers,
    /// Nothing is created, and the batch fails with its first refusal and the position of that.
    RefuseAll,
}

/// Answers a request to create one entity. The future is boxed for the reason that [`crate::erased`] gives.
pub fn one<R: Resource>(path: RequestPath, Body(new): Body<R::New>) -> BoxFuture<'static, Result<Created<R>>> {
    Box::pin(async move { Ok(Reply::of(&row(path, new).await?)) })
}

pub async fn row<R: Resource>(path: RequestPath, new: R::New) -> Result<R> {
    let scope = R::Scope::of(&path, R::Scope::UNKNOWN).await?;
    batch(&scope, vec![Ok(new)], OnRefusal::KeepOthers).await?.remove(0)
}

/// Checks a body and makes its row, which is not stored.
pub async fn dry_run<R: Resource>(path: RequestPath, new: R::New) -> Result<R> {
    let scope = R::Scope::of(&path, R::Scope::UNKNOWN).await?;
    let change = Change::begin(&scope, R::CREATE_LOCK).await?;
    R::build(&change, &scope, new, Uuid::now_v7().into(), Time::now()).await
}

/// Creates rows with their events, in one commit. An item that has been refused already keeps its place.
pub async fn batch<R: Resource>(
    scope: &R::Scope,
    mut items: Vec<Result<R::New>>,
    on_refusal: OnRefusal,
) -> Result<Outcomes<R>> {
    let mut change = Change::begin(scope, R::CREATE_LOCK).await?;
    R::load_referenced(&change, scope, items.iter_mut().flatten().collect()).await?;
    let mut outcomes = Vec::with_capacity(items.len());
    for item in items {
        let built = async { R::build(&change, scope, item?, Uuid::now_v7().into(), Time::now()).await };
        match built.await {
            Err(failure) if !failure.is_refusal() => return Err(failure),
            outcome => outcomes.push(outcome),
        }
    }
    insert_all(&mut change, scope, &mut outcomes).await?;

    if on_refusal == OnRefusal::RefuseAll
        && let Some((position, Err(refusal))) = (0..).zip(&outcomes).find(|(_, outcome)| outcome.is_err())
    {
        return Err(Error { position: Some(position), ..refusal.clone() });
    }
    if outcomes.iter().any(Result::is_ok) {
        change.commit().await?;
    }
    Ok(outcomes)
}

/// Inserts a row as part of another change.
pub async fn insert<R: Resource>(change: &mut Change, scope: &R::Scope, row: R) -> Result<R> {
    let mut outcomes = vec![Ok(row)];
    insert_all(change, scope, &mut outcomes).await?;
    outcomes.remove(0)
}

/// Inserts the rows with their tags and their events, and puts a refusal in the place of each duplicate. The database
/// decides what is unique, so of two concurrent creates that conflict only one succeeds.
async fn insert_all<R: Resource>(change: &mut Change, scope: &R::Scope, outcomes: &mut [Result<R>]) -> Result<()> {
    let mut rows = Vec::from_iter(outcomes.iter().flatten());
    // The sort is stable, so of two duplicates the earlier is inserted.
    rows.sort_by_key(|row| row.unique_key());
    let inserted = HashSet::from_iter(insert::missing_with_ids(&change.db, &rows).await?);
    for outcome in outcomes.iter_mut() {
        if outcome.as_ref().is_ok_and(|row| !inserted.contains(&id_of(row))) {
            *outcome = Err(crud::duplicate::<R>());
        }
    }

    let rows = Vec::from_iter(outcomes.iter().flatten());
    let tagged = Vec::from_iter(rows.iter().map(|&row| (id_of(row), crud::metadata(row))));
    crud::tag_scope::<R>(scope).tag_rows(&change.db, &tagged).await?;
    for &row in &rows {
        crud::announce(change, "created", row);
    }
    R::after_insert(&rows, change, scope).await
}
