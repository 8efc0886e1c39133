//! Ledgers and their settings.

use super::prelude::*;
use crate::outbox::stream;
use crate::posting::{Accounting, Kind, LedgerSettings};
use crate::store::tables::{balance, journal, posting};
use crate::store::{balances, change_lock, rules};
use crate::tenancy::InOrganization;
use crate::values::Zone;

/// A set of books. Money never moves between ledgers.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Object)]
#[sea_orm(table_name = "ledgers")]
#[oai(rename = "Ledger", rename_all = "camelCase")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: LedgerId,
    pub organization_id: OrganizationId,
    pub name: String,
    /// In lower case, as it must be unique. Names that differ here may still have one search form.
    #[oai(skip)]
    pub folded_name: String,
    #[oai(skip)]
    pub search_name: String,
    pub status: Status,
    pub settings: LedgerSettings,
    #[oai(skip_serializing_if_is_none)]
    pub metadata: Option<Metadata>,
    pub created_at: Time,
    pub updated_at: Time,
    #[oai(nullable)]
    pub deleted_at: Option<Time>,
}

crate::store::tables::no_relations!();

/// A setting that is absent stays as it is, and one that is null goes back to its default.
#[derive(Object)]
struct LedgerSettingsPatch {
    #[oai(nullable)]
    accounting: MaybeUndefined<AccountingPatch>,
    /// An IANA name such as `America/Sao_Paulo`. By default `UTC`. Closed periods keep the zone that they have.
    #[oai(nullable, validator(max_length = 100))]
    timezone: MaybeUndefined<String>,
}

#[derive(Object)]
#[oai(rename_all = "camelCase")]
struct AccountingPatch {
    #[oai(nullable)]
    validate_account_type: MaybeUndefined<bool>,
    #[oai(nullable)]
    validate_routes: MaybeUndefined<bool>,
}

#[derive(Object)]
pub struct NewLedger {
    /// Unique in the organization, ignoring case.
    #[oai(validator(max_length = 256))]
    name: String,
    status: Option<Status>,
    settings: Option<LedgerSettingsPatch>,
    metadata: Option<Metadata>,
}

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct LedgerPatch {
    #[oai(validator(max_length = 256))]
    name: Option<String>,
    status: Option<Status>,
    metadata: MaybeUndefined<Metadata>,
}

impl Listed for Model {
    const NAME: Option<Folded> = Some(Folded::Stored("search_name"));
    const FILTERS: &[Filter] =
        &[Filter::prefix("name", Folded::Stored("search_name")), Filter::status(&["ACTIVE", "INACTIVE"])];
}

impl Resource for Model {
    type Table = Entity;
    type Id = LedgerId;
    type Scope = InOrganization;
    type New = NewLedger;

    const NOUN: &str = "ledger";
    const UNIQUE: Option<Uniqueness> = Some(Uniqueness { fields: "name", refusal: Code::LedgerNameTaken });

    async fn build(_: &Change, organization: &InOrganization, new: NewLedger, id: LedgerId, now: Time) -> Result<Self> {
        let mut settings = LedgerSettings::default();
        if let Some(sent) = new.settings {
            sent.apply_to(&mut settings, None)?;
        }
        Ok(Self {
            id,
            organization_id: organization.id,
            folded_name: new.name.to_lowercase(),
            search_name: search_form(&new.name),
            name: new.name,
            status: Status::or_active(new.status),
            settings,
            metadata: Metadata::stored(new.metadata),
            created_at: now,
            updated_at: now,
            deleted_at: None,
        })
    }

    async fn after_insert(ledgers: &[&Self], change: &mut Change, _: &InOrganization) -> Result<()> {
        for ledger in ledgers {
            let journal = journal::Model::empty(change.tenant.id.clone(), ledger.id);
            journal::Entity::insert(journal).exec_without_returning(&change.db).await?;
            stream::open(&change.db, ledger.id.into(), &change.tenant.id, Some(ledger.organization_id)).await?;
        }
        Ok(())
    }

    async fn before_delete(&self, change: &mut Change, _: &InOrganization) -> Result<()> {
        // Reading every balance takes long, so it is done before the barrier stops postings. It is repeated behind the
        // barrier only if something was posted meanwhile.
        let has_money = || has_money(change, self.id);
        let journal = journal::Model::of(&change.db, self.id).await?;
        let posted_meanwhile = posting::Entity::find()
            .filter(posting::Column::Ledger.eq(journal.number))
            .filter(posting::Column::Id.gt(journal.last_id))
            .filter(posting::Column::Kind.ne(Kind::Barrier));
        let was_empty = !has_money().await?;
        change.barrier(self.id).await?;
        let is_empty = if posted_meanwhile.one(&change.db).await?.is_some() { !has_money().await? } else { was_empty };
        if !is_empty {
            let message = format!("Ledger {} cannot be deleted while there is money in it.", self.id);
            return Err(Code::InUse.because(message));
        }
        change.tenant.forget_ledger(self.organization_id, self.id);
        Ok(())
    }
}

async fn has_money(change: &Change, ledger_id: LedgerId) -> Result<bool> {
    let mut pages = balances::Pages::of(balance::of_ledger(ledger_id));
    while let Some(page) = pages.next(&change.db).await? {
        if page.iter().any(|balance| balance.position.has_money()) {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Patch<Model> for LedgerPatch {
    async fn apply(self, row: &mut Model, _: &Change, _: &InOrganization) -> Result<()> {
        patch_text(&mut row.name, self.name);
        row.folded_name = row.name.to_lowercase();
        row.search_name = search_form(&row.name);
        row.status.replace(self.status);
        Metadata::merge(&mut row.metadata, self.metadata)
    }
}

impl Patch<Model> for LedgerSettingsPatch {
    async fn apply(self, row: &mut Model, change: &Change, _: &InOrganization) -> Result<()> {
        if self.timezone.is_undefined() {
            return self.apply_to(&mut row.settings, None);
        }
        // This lock keeps a period from being closed meanwhile.
        change_lock::lock(&change.db, row.id.into(), LockMode::Exclusive).await?;
        self.apply_to(&mut row.settings, rules::closed_through(&change.db, row.id).await?)
    }
}

impl LedgerSettingsPatch {
    fn apply_to(self, settings: &mut LedgerSettings, closed_through: Option<Time>) -> Result<()> {
        let flag = |sent, old| match sent {
            MaybeUndefined::Undefined => old,
            MaybeUndefined::Null => false,
            MaybeUndefined::Value(flag) => flag,
        };
        let old = &settings.accounting;
        settings.accounting = match self.accounting {
            MaybeUndefined::Undefined => old.clone(),
            MaybeUndefined::Null => Accounting::default(),
            MaybeUndefined::Value(sent) => Accounting {
                validate_account_type: flag(sent.validate_account_type, old.validate_account_type),
                validate_routes: flag(sent.validate_routes, old.validate_routes),
            },
        };
        let zone = match self.timezone {
            MaybeUndefined::Undefined => return Ok(()),
            MaybeUndefined::Null => Zone::default(),
            MaybeUndefined::Value(name) => {
                name.parse().map_err(|error| Code::InvalidSetting.field("timezone", error))?
            }
        };
        settings.change_timezone(zone, closed_through);
        Ok(())
    }
}

impl Model {
    pub async fn of(db: &impl ConnectionTrait, id: LedgerId) -> Result<Self> {
        with_timeout(Entity::find_by_id(id).one(db))
            .await?
            .ok_or_else(|| Code::NotFound.because(format!("There is no ledger {id}.")))
    }
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1/organizations", tag = "Tag::Ledgers")]
impl Routes {
    /// Create a ledger
    #[oai(path = "/:organization_id/ledgers", method = "post", operation_id = "createLedger")]
    async fn create(&self, path: RequestPath, body: Body<NewLedger>) -> Result<Created<Model>> {
        create::one(path, body).await
    }

    /// List an organization's ledgers
    #[oai(path = "/:organization_id/ledgers", method = "get", operation_id = "listLedgers")]
    async fn list(&self, path: RequestPath, listing: Listing<Model>) -> Result<Reply<Page<Model>>> {
        crud::list(path, listing).await
    }

    /// Get a ledger
    #[oai(path = "/:organization_id/ledgers/:ledger_id", method = "get", operation_id = "getLedger")]
    async fn get(&self, path: RequestPath) -> Result<Reply<Model>> {
        crud::get(path).await
    }

    /// Count ledgers
    #[oai(path = "/:organization_id/ledgers/metrics/count", method = "head", operation_id = "countLedgers")]
    async fn count(&self, path: RequestPath, listing: Listing<Counted<Model>>) -> Result<Count> {
        crud::count(path, listing).await
    }

    /// Change a ledger
    #[oai(path = "/:organization_id/ledgers/:ledger_id", method = "patch", operation_id = "updateLedger")]
    async fn update(&self, path: RequestPath, body: Body<LedgerPatch>) -> Result<Reply<Model>> {
        crud::update(path, body).await
    }

    /// Delete a ledger
    ///
    /// It must hold no money.
    #[oai(path = "/:organization_id/ledgers/:ledger_id", method = "delete", operation_id = "deleteLedger")]
    async fn delete(&self, path: RequestPath) -> Result<NoContent> {
        crud::delete::<Model>(path).await
    }

    /// Get a ledger's settings
    #[oai(path = "/:organization_id/ledgers/:ledger_id/settings", method = "get", operation_id = "getLedgerSettings")]
    async fn settings(&self, path: RequestPath) -> Result<Reply<LedgerSettings>> {
        let ledger = path.ledger().await?;
        Ok(Reply::of(&Model::of(ledger.reader(), ledger.id).await?.settings))
    }

    /// Change a ledger's settings
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/settings",
        method = "patch",
        operation_id = "updateLedgerSettings"
    )]
    async fn update_settings(
        &self,
        path: RequestPath,
        body: Body<LedgerSettingsPatch>,
    ) -> Result<Reply<LedgerSettings>> {
        Ok(Reply::of(&crud::update_row(path, body.0).await?.settings))
    }
}
