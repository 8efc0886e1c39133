//! Accounts: their row, their request bodies and their rules.

mod batch;
pub mod former;
mod references;
mod routes;

use std::sync::Arc;

pub use routes::Routes;

use self::references::References;
use super::gathering::Gathered;
use super::prelude::*;
use super::{asset, balance, portfolio, segment};
use crate::posting::{Direction, EXTERNAL};
use crate::store::tables;

pub fn external_alias(asset_code: &str) -> String {
    format!("@external/{asset_code}")
}

/// Holds one asset, in one or more balances.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Object)]
#[sea_orm(table_name = "accounts")]
#[oai(rename = "Account", rename_all = "camelCase")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: AccountId,
    pub organization_id: OrganizationId,
    pub ledger_id: LedgerId,
    pub name: String,
    #[oai(skip)]
    pub search_name: String,
    pub alias: String,
    pub r#type: String,
    pub asset_code: String,
    #[oai(nullable)]
    pub parent_account_id: Option<AccountId>,
    #[oai(nullable)]
    pub entity_id: Option<String>,
    #[oai(nullable)]
    pub portfolio_id: Option<PortfolioId>,
    #[oai(nullable)]
    pub segment_id: Option<SegmentId>,
    pub blocked: bool,
    pub status: Status,
    #[oai(skip_serializing_if_is_none)]
    pub metadata: Option<Metadata>,
    pub created_at: Time,
    pub updated_at: Time,
    #[oai(nullable)]
    pub deleted_at: Option<Time>,
    /// Only an account that is being created has this. It is the direction of its first balance.
    #[sea_orm(ignore)]
    #[oai(skip)]
    pub first_direction: Option<Direction>,
}

crate::store::tables::no_relations!();

#[derive(Clone, Object)]
#[oai(rename_all = "camelCase")]
pub struct NewAccount {
    #[oai(validator(max_length = 100))]
    asset_code: String,
    /// Free text, or the `keyValue` of an account type, whose class it then has. An account of type `external` needs
    /// no funds.
    #[oai(validator(max_length = 256))]
    r#type: String,
    #[oai(validator(max_length = 256))]
    name: Option<String>,
    /// How transactions name the account: letters, digits and `@:_-`. By default its id.
    #[oai(validator(max_length = 100))]
    alias: Option<String>,
    parent_account_id: Option<AccountId>,
    #[oai(validator(max_length = 256))]
    entity_id: Option<String>,
    portfolio_id: Option<PortfolioId>,
    segment_id: Option<SegmentId>,
    /// A blocked account neither sends nor receives.
    blocked: Option<bool>,
    status: Option<Status>,
    metadata: Option<Metadata>,
    #[oai(skip)]
    references: Arc<References>,
}

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct AccountPatch {
    #[oai(validator(max_length = 256))]
    name: Option<String>,
    #[oai(nullable, validator(max_length = 256))]
    entity_id: MaybeUndefined<String>,
    #[oai(nullable)]
    portfolio_id: MaybeUndefined<PortfolioId>,
    #[oai(nullable)]
    segment_id: MaybeUndefined<SegmentId>,
    blocked: Option<bool>,
    status: Option<Status>,
    metadata: MaybeUndefined<Metadata>,
}

impl Listed for Model {
    const NAME: Option<Folded> = Some(Folded::Stored("search_name"));
    const FILTERS: &[Filter] = &[
        Filter::prefix("name", Folded::Stored("search_name")),
        Filter::prefix("alias", Folded::Ascii("alias")),
        Filter::id("portfolio_id"),
        Filter::id("segment_id"),
        Filter::id("parent_account_id"),
        Filter::exact("entity_id"),
        Filter::exact("asset_code"),
        Filter::exact("type"),
        Filter::flag("blocked"),
        Filter::status(&["ACTIVE", "INACTIVE", "BLOCKED"]),
    ];
}

impl Resource for Model {
    type Table = Entity;
    type Id = AccountId;
    type Scope = InLedger;
    type New = NewAccount;

    const NOUN: &str = "account";
    const UNIQUE: Option<Uniqueness> = Some(Uniqueness { fields: "alias", refusal: Code::AliasTaken });

    async fn load_referenced(change: &Change, ledger: &InLedger, accounts: Vec<&mut NewAccount>) -> Result<()> {
        let references = Arc::new(References::read(change, ledger, &accounts).await?);
        for new in accounts {
            new.references = references.clone();
        }
        Ok(())
    }

    async fn build(_: &Change, ledger: &InLedger, mut new: NewAccount, id: AccountId, now: Time) -> Result<Self> {
        let alias = match new.alias.take().filter(|alias| !alias.is_empty()) {
            None if new.r#type == EXTERNAL => {
                return Err(Code::MissingField.field("alias", "is required for an external account"));
            }
            None => id.to_string(),
            Some(alias) => check_alias(alias)?,
        };
        new.references.check(&new)?;
        let name = new.name.filter(|name| !name.is_empty());
        let name = name.unwrap_or_else(|| format!("{} {} account", new.asset_code, new.r#type));
        Ok(Self {
            id,
            organization_id: ledger.organization_id,
            ledger_id: ledger.id,
            search_name: search_form(&name),
            name,
            alias,
            first_direction: Some(new.references.direction_of(&new.r#type)),
            r#type: new.r#type,
            asset_code: new.asset_code,
            parent_account_id: new.parent_account_id,
            entity_id: new.entity_id.or_else(|| new.references.entity_of(new.portfolio_id?)),
            portfolio_id: new.portfolio_id,
            segment_id: new.segment_id,
            blocked: new.blocked.unwrap_or_default(),
            status: Status::or_active(new.status),
            metadata: Metadata::stored(new.metadata),
            created_at: now,
            updated_at: now,
            deleted_at: None,
        })
    }

    fn unique_key(&self) -> &str {
        &self.alias
    }

    async fn after_insert(accounts: &[&Self], change: &mut Change, ledger: &InLedger) -> Result<()> {
        balance::insert_defaults(change, ledger, accounts).await
    }

    async fn before_delete(&self, change: &mut Change, ledger: &InLedger) -> Result<()> {
        balance::remove(change, ledger, tables::balance::of_account(ledger.id, self.id), Code::AccountNotEmpty).await?;
        crud::refuse_if_used::<Self>(change, ledger, Column::ParentAccountId.eq(self.id), Code::InUse).await
    }
}

impl Gathered for Model {}

impl Patch<Model> for AccountPatch {
    async fn apply(self, row: &mut Model, change: &Change, ledger: &InLedger) -> Result<()> {
        row.refuse_external()?;
        if let Some(&id) = self.segment_id.value() {
            crud::referenced::<segment::Model>(change, ledger, id, "segmentId", Code::UnknownSegment).await?;
        }
        if let Some(&id) = self.portfolio_id.value() {
            crud::referenced::<portfolio::Model>(change, ledger, id, "portfolioId", Code::UnknownPortfolio).await?;
        }
        let old = row.clone();
        patch_text(&mut row.name, self.name);
        row.search_name = search_form(&row.name);
        self.entity_id.update_to(&mut row.entity_id);
        self.portfolio_id.update_to(&mut row.portfolio_id);
        self.segment_id.update_to(&mut row.segment_id);
        former::keep_for_closed_periods(change, &old, row).await?;
        row.blocked = self.blocked.unwrap_or(row.blocked);
        row.status.replace(self.status);
        Metadata::merge(&mut row.metadata, self.metadata)
    }
}

pub fn check_alias(alias: String) -> Result<String> {
    if alias.contains(&external_alias("")) {
        return Err(Code::InvalidField.field("alias", "must not contain `@external/`, which is kept for assets"));
    }
    if !alias.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"@:_-".contains(&byte)) {
        return Err(Code::InvalidAlias.field("alias", "must have only letters, digits and `@:_-`"));
    }
    Ok(alias)
}

impl Model {
    /// Makes the account through which a new asset enters and leaves the ledger.
    pub(super) fn external(asset: &asset::Model) -> Self {
        let name = format!("External {}", asset.code);
        Self {
            id: AccountId(Uuid::now_v7()),
            organization_id: asset.organization_id,
            ledger_id: asset.ledger_id,
            search_name: search_form(&name),
            name,
            alias: external_alias(&asset.code),
            r#type: EXTERNAL.into(),
            asset_code: asset.code.clone(),
            parent_account_id: None,
            entity_id: None,
            portfolio_id: None,
            segment_id: None,
            blocked: false,
            status: Status { code: EXTERNAL.into(), description: None },
            metadata: None,
            created_at: asset.created_at,
            updated_at: asset.created_at,
            deleted_at: None,
            first_direction: Some(Direction::Debit),
        }
    }

    /// Finds the ledger and the account that the path names.
    pub async fn of_path(path: &RequestPath) -> Result<(InLedger, Self)> {
        let id = path.id("account_id")?;
        let ledger = path.ledger().await?;
        let account = crud::by_id(&ledger.shared_reads(), &ledger, id).await?;
        Ok((ledger, account))
    }

    pub(super) fn refuse_external(&self) -> Result<()> {
        match self.r#type.as_str() {
            EXTERNAL => Err(Code::ExternalAccount.because("An external account cannot be changed or deleted.")),
            _ => Ok(()),
        }
    }
}
