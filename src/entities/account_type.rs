//! Account types, to which a ledger can restrict its new accounts.

use super::prelude::*;

/// A type that new accounts may have while the ledger validates types.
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
    pub metadata: Option<Metadata>,
    pub created_at: Time,
    pub updated_at: Time,
    #[oai(nullable)]
    pub deleted_at: Option<Time>,
}

crate::store::tables::no_relations!();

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
    metadata: Option<Metadata>,
}

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct AccountTypePatch {
    #[oai(validator(max_length = 100))]
    name: Option<String>,
    #[oai(validator(max_length = 500))]
    description: Option<String>,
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
        Ok(Self {
            id,
            organization_id: ledger.organization_id,
            ledger_id: ledger.id,
            name: new.name,
            key_value: new.key_value.to_lowercase(),
            description: new.description.unwrap_or_default(),
            metadata: Metadata::stored(new.metadata),
            created_at: now,
            updated_at: now,
            deleted_at: None,
        })
    }
}

impl Patch<Model> for AccountTypePatch {
    async fn apply(self, row: &mut Model, _: &Change, _: &InLedger) -> Result<()> {
        patch_text(&mut row.name, self.name);
        patch_text(&mut row.description, self.description);
        Metadata::merge(&mut row.metadata, self.metadata)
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
