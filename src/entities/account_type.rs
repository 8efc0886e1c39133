//! Account types. They give a ledger its chart of accounts, and it can restrict new accounts to them.

use std::collections::BTreeMap;

use poem_openapi::Enum;
use sea_orm::{FromJsonQueryResult, QuerySelect};
use serde::{Deserialize, Serialize};

use super::account;
use super::prelude::*;
use crate::posting::{Direction, EXTERNAL};

/// The accounts whose `type` is its `keyValue`, in any case, have its class.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Object)]
#[sea_orm(table_name = "account_types")]
#[oai(rename = "AccountType", rename_all = "camelCase")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Uuid,
    pub organization_id: OrganizationId,
    pub ledger_id: LedgerId,
    pub name: String,
    pub key_value: String,
    pub description: String,
    #[oai(skip_serializing_if_is_none)]
    pub class: Option<AccountClass>,
    #[oai(skip_serializing_if_is_none)]
    pub contra: Option<bool>,
    #[oai(skip_serializing_if_is_none)]
    pub metadata: Option<Metadata>,
    pub created_at: Time,
    pub updated_at: Time,
    #[oai(nullable)]
    pub deleted_at: Option<Time>,
}

crate::store::tables::no_relations!();

/// Where accounts stand in the financial statements.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Enum, EnumIter, DeriveActiveEnum,
)]
#[serde(rename_all = "lowercase")]
#[oai(rename_all = "lowercase")]
#[sea_orm(rs_type = "i16", db_type = "SmallInteger")]
pub enum AccountClass {
    Asset = 0,
    Liability = 1,
    Equity = 2,
    Revenue = 3,
    Expense = 4,
}

impl AccountClass {
    /// The side that raises its accounts.
    pub fn natural_side(self) -> Direction {
        match self {
            Self::Asset | Self::Expense => Direction::Debit,
            Self::Liability | Self::Equity | Self::Revenue => Direction::Credit,
        }
    }
}

/// The class of each type that has one, by its key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, FromJsonQueryResult)]
pub struct Classes(BTreeMap<String, AccountClass>);

impl Classes {
    pub async fn read(db: &impl ConnectionTrait, ledger: &InLedger) -> Result<Self> {
        let select = crud::all::<Model>(ledger).select_only().columns([Column::KeyValue, Column::Class]);
        let classes = with_timeout(select.filter(Column::Class.is_not_null()).into_tuple().all(db)).await?;
        Ok(Self(classes.into_iter().collect()))
    }

    /// An external account stands for money that is kept elsewhere, so it is an asset unless its type says otherwise.
    pub fn of(&self, account_type: &str) -> Option<AccountClass> {
        let own = self.0.get(&account_type.to_lowercase()).copied();
        own.or((account_type == EXTERNAL).then_some(AccountClass::Asset))
    }
}

/// The direction of the balances that an account of a type starts with.
pub fn direction(class: Option<AccountClass>, contra: Option<bool>) -> Direction {
    match class.map(AccountClass::natural_side) {
        None => Direction::Credit,
        Some(side) if contra == Some(true) => side.opposite(),
        Some(side) => side,
    }
}

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct NewAccountType {
    #[oai(validator(max_length = 100))]
    name: String,
    /// Letters, digits, `_` and `-`. It is kept in lower case, and is unique in the ledger.
    #[oai(validator(max_length = 50))]
    key_value: String,
    #[oai(validator(max_length = 500))]
    description: Option<String>,
    /// A debit raises a new account of the class `asset` or `expense`, and a credit any other.
    class: Option<AccountClass>,
    /// Its new accounts are raised by the other side than their class, as accumulated depreciation is.
    contra: Option<bool>,
    metadata: Option<Metadata>,
}

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct AccountTypePatch {
    #[oai(validator(max_length = 100))]
    name: Option<String>,
    #[oai(validator(max_length = 500))]
    description: Option<String>,
    /// Existing balances keep their direction, and closed periods their classes.
    class: Option<AccountClass>,
    contra: Option<bool>,
    metadata: MaybeUndefined<Metadata>,
}

impl Listed for Model {
    const PAGING: PagingStyle = PagingStyle::Cursor;
    const FILTERS: &[Filter] = &[Filter::text("key_value", |key| Ok(Column::KeyValue.eq(key.to_lowercase())))];
}

impl Resource for Model {
    type Table = Entity;
    type Id = Uuid;
    type Scope = InLedger;
    type New = NewAccountType;

    const NOUN: &str = "account type";
    const MISSING: Code = Code::UnknownAccountType;
    const UNIQUE: Option<Uniqueness> = Some(Uniqueness { fields: "`keyValue`", refusal: Code::KeyValueTaken });

    async fn build(_: &Change, ledger: &InLedger, new: NewAccountType, id: Uuid, now: Time) -> Result<Self> {
        if !new.key_value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)) {
            return Err(Code::InvalidKeyValue.field("keyValue", "must have only letters, digits, `_` and `-`"));
        }
        check_contra(new.class, new.contra)?;
        Ok(Self {
            id,
            organization_id: ledger.organization_id,
            ledger_id: ledger.id,
            name: new.name,
            key_value: new.key_value.to_lowercase(),
            description: new.description.unwrap_or_default(),
            class: new.class,
            contra: new.contra,
            metadata: Metadata::stored(new.metadata),
            created_at: now,
            updated_at: now,
            deleted_at: None,
        })
    }

    /// Its accounts would otherwise drop out of their place in the financial statements.
    async fn before_delete(&self, change: &mut Change, ledger: &InLedger) -> Result<()> {
        if self.class.is_none() {
            return Ok(());
        }
        let has_type = Folded::Ascii("type").expr(change.db.get_database_backend()).eq(&self.key_value);
        crud::refuse_if_used::<account::Model>(change, ledger, has_type, Code::InUse).await
    }
}

impl Patch<Model> for AccountTypePatch {
    async fn apply(self, row: &mut Model, _: &Change, _: &InLedger) -> Result<()> {
        patch_text(&mut row.name, self.name);
        patch_text(&mut row.description, self.description);
        row.class = self.class.or(row.class);
        row.contra = self.contra.or(row.contra);
        check_contra(row.class, row.contra)?;
        Metadata::merge(&mut row.metadata, self.metadata)
    }
}

fn check_contra(class: Option<AccountClass>, contra: Option<bool>) -> Result<()> {
    match (class, contra) {
        (None, Some(true)) => Err(Code::InvalidField.field("contra", "needs a `class`")),
        _ => Ok(()),
    }
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1/organizations", tag = "Tag::AccountTypes")]
impl Routes {
    /// Create an account type
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/account-types",
        method = "post",
        operation_id = "createAccountType"
    )]
    async fn create(&self, path: RequestPath, body: Body<NewAccountType>) -> Result<Created<Model>> {
        create::one(path, body).await
    }

    /// List account types
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/account-types",
        method = "get",
        operation_id = "listAccountTypes"
    )]
    async fn list(&self, path: RequestPath, listing: Listing<Model>) -> Result<Reply<Page<Model>>> {
        crud::list(path, listing).await
    }

    /// Get an account type
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/account-types/:account_type_id",
        method = "get",
        operation_id = "getAccountType"
    )]
    async fn get(&self, path: RequestPath) -> Result<Reply<Model>> {
        crud::get(path).await
    }

    /// Change an account type
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/account-types/:account_type_id",
        method = "patch",
        operation_id = "updateAccountType"
    )]
    async fn update(&self, path: RequestPath, body: Body<AccountTypePatch>) -> Result<Reply<Model>> {
        crud::update(path, body).await
    }

    /// Delete an account type
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/account-types/:account_type_id",
        method = "delete",
        operation_id = "deleteAccountType"
    )]
    async fn delete(&self, path: RequestPath) -> Result<NoContent> {
        crud::delete::<Model>(path).await
    }
}
