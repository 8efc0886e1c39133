//! Creating, patching and deleting balances.

use sea_orm::{IntoActiveModel, NotSet, Set, SqlErr};

use super::view::BalanceView;
use crate::entities::prelude::*;
use crate::entities::{account, account_type};
use crate::posting::{DEFAULT_KEY, Direction, EXTERNAL, MIRROR_KEY, Overdraft, Position};
use crate::store::tables::balance::{ActiveModel, BalanceScope, BalanceSettings, Column, Entity, Model, of_account};
use crate::store::{balances, insert};
use crate::values::Amount;

/// The most balances that one account may have. Listing an account's operations takes a read for each of them.
const BALANCES_MAX: u64 = 250;

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct NewBalance {
    /// Without spaces. It is kept in lower case, and is unique in the account.
    #[oai(validator(max_length = 100))]
    key: String,
    /// By default that of the account's type: `credit`, unless its class says otherwise.
    direction: Option<Direction>,
    #[oai(flatten)]
    rules: BalancePatch,
}

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct BalancePatch {
    allow_sending: Option<bool>,
    allow_receiving: Option<bool>,
    /// Replaced whole.
    settings: Option<BalanceSettings>,
}

/// Gives new accounts the balance that every account starts with.
pub async fn insert_defaults(change: &mut Change, ledger: &InLedger, accounts: &[&account::Model]) -> Result<()> {
    let rows = Vec::from_iter(accounts.iter().map(|account| {
        let direction = account.first_direction.expect("the account is new");
        Model::empty(Owner::of_account(account), DEFAULT_KEY.into(), direction, account.created_at)
    }));
    insert::all(&change.db, &rows).await?;
    for row in rows {
        announce(change, "created", BalanceView::new(ledger, row, Position::default()));
    }
    Ok(())
}

pub async fn create(
    change: &mut Change,
    ledger: &InLedger,
    account_id: AccountId,
    new: NewBalance,
) -> Result<BalanceView> {
    let account: account::Model = crud::by_id(&change.db, ledger, account_id).await?;
    let key = new.key.to_lowercase();
    if key.contains(char::is_whitespace) {
        return Err(Code::InvalidField.field("key", "must not contain spaces"));
    }
    if key == MIRROR_KEY {
        return Err(Code::ReservedKey.field("key", "is kept for the balance that mirrors an overdraft"));
    }
    if account.r#type == EXTERNAL {
        return Err(Code::ExternalBalance.because("An external account has only its default balance."));
    }
    if of_account(ledger.id, account_id).count(&change.db).await? >= BALANCES_MAX {
        return Err(Code::BadRequest.because(format!("An account may have {BALANCES_MAX} balances.")));
    }
    let direction = match new.direction {
        Some(direction) => direction,
        None => {
            let has_key = account_type::Column::KeyValue.eq(account.r#type.to_lowercase());
            let found = crud::find::<account_type::Model>(&change.db, ledger, has_key).await?;
            found.map_or(Direction::Credit, |found| account_type::direction(found.class, found.contra))
        }
    };
    let mut row = Model::empty(Owner::of_account(&account), key, direction, Time::now());
    row.set_rules(change, ledger, new.rules).await?;
    row.insert(change, ledger).await
}

pub async fn update(
    change: &mut Change,
    ledger: &InLedger,
    mut row: Model,
    patch: BalancePatch,
) -> Result<BalanceView> {
    let old = row.clone();
    row.set_rules(change, ledger, patch).await?;
    if row != old {
        change.barrier_for(ledger.id, Some(row.account_id)).await?;
    }
    let position = balances::read(&change.db, Entity::find_by_id(row.number)).await?.remove(0).position;
    if row == old {
        return Ok(BalanceView::new(ledger, row, position));
    }
    if matches!(row.overdraft(), Overdraft::UpTo(limit) if limit < position.overdraft_used) {
        let problem = format!("is below the {} that the balance owes", position.overdraft_used);
        return Err(Code::LimitBelowDebt.field("settings.overdraftLimit", problem));
    }
    // The figures are not written, since balance sync may have moved them since the row was read.
    let rules = ActiveModel {
        number: Set(row.number),
        allow_sending: Set(row.allow_sending),
        allow_receiving: Set(row.allow_receiving),
        settings: Set(row.settings),
        is_mirrored: Set(row.is_mirrored),
        updated_at: Set(Time::now()),
        ..Default::default()
    };
    let row = rules.update(&change.db).await?;
    Ok(announce(change, "updated", BalanceView::new(ledger, row, position)))
}

/// Deletes balances, unless one of them has funds, a hold or a debt.
pub async fn remove(change: &mut Change, ledger: &InLedger, select: Select<Entity>, refusal: Code) -> Result<()> {
    change.barrier(ledger.id).await?;
    let found = balances::read(&change.db, select).await?;
    if found.iter().any(|balance| balance.position.has_money()) {
        return Err(refusal.because("It cannot be deleted while it has funds, a hold or a debt."));
    }
    for balance in found {
        let deleted =
            ActiveModel { number: Set(balance.row.number), deleted_at: Set(Some(Time::now())), ..Default::default() };
        let row = deleted.update(&change.db).await?;
        announce(change, "deleted", BalanceView::new(ledger, row, balance.position));
    }
    Ok(())
}

fn announce(change: &mut Change, action: &str, view: BalanceView) -> BalanceView {
    change.announce("balance", action, &view);
    view
}

/// What every balance repeats of its account.
struct Owner<'a> {
    ledger_id: LedgerId,
    account_id: AccountId,
    alias: &'a str,
    asset_code: &'a str,
    account_type: &'a str,
}

impl<'a> Owner<'a> {
    fn of_account(account: &'a account::Model) -> Self {
        Self {
            ledger_id: account.ledger_id,
            account_id: account.id,
            alias: &account.alias,
            asset_code: &account.asset_code,
            account_type: &account.r#type,
        }
    }

    fn of_balance(balance: &'a Model) -> Self {
        Self {
            ledger_id: balance.ledger_id,
            account_id: balance.account_id,
            alias: &balance.alias,
            asset_code: &balance.asset_code,
            account_type: &balance.account_type,
        }
    }
}

impl Model {
    /// Makes a balance that has no money, and may both send and receive. The database numbers it when it is inserted.
    fn empty(owner: Owner, key: String, direction: Direction, created_at: Time) -> Self {
        Self {
            number: 0,
            id: BalanceId(Uuid::now_v7()),
            ledger_id: owner.ledger_id,
            account_id: owner.account_id,
            alias: owner.alias.into(),
            key,
            asset_code: owner.asset_code.into(),
            account_type: owner.account_type.into(),
            direction,
            allow_sending: true,
            allow_receiving: true,
            settings: None,
            is_mirrored: false,
            version: 0,
            available: Amount::ZERO,
            on_hold: Amount::ZERO,
            overdraft_used: Amount::ZERO,
            created_at,
            updated_at: created_at,
            deleted_at: None,
        }
    }

    async fn insert(self, change: &mut Change, ledger: &InLedger) -> Result<BalanceView> {
        let insert = Entity::insert(ActiveModel { number: NotSet, ..self.clone().into_active_model() });
        insert.exec_without_returning(&change.db).await.map_err(|error| match error.sql_err() {
            Some(SqlErr::UniqueConstraintViolation(_)) => {
                Code::BalanceKeyTaken.field("key", "is taken in this account")
            }
            _ => error.into(),
        })?;
        Ok(announce(change, "created", BalanceView::new(ledger, self, Position::default())))
    }

    /// Applies a patch to the row in memory. When overdraft is first allowed, the account gets the internal balance
    /// that mirrors its debt.
    async fn set_rules(&mut self, change: &mut Change, ledger: &InLedger, patch: BalancePatch) -> Result<()> {
        self.allow_sending = patch.allow_sending.unwrap_or(self.allow_sending);
        self.allow_receiving = patch.allow_receiving.unwrap_or(self.allow_receiving);
        let Some(settings) = patch.settings else { return Ok(()) };
        settings.check(self.direction)?;
        self.is_mirrored |= settings.allow_overdraft;
        self.settings = Some(settings);
        let mirrors = of_account(ledger.id, self.account_id).filter(Column::Key.eq(MIRROR_KEY));
        if self.is_mirrored && mirrors.count(&change.db).await? == 0 {
            let mut mirror = Self::empty(Owner::of_balance(self), MIRROR_KEY.into(), Direction::Debit, Time::now());
            mirror.settings =
                Some(BalanceSettings { balance_scope: BalanceScope::Internal, ..BalanceSettings::default() });
            mirror.insert(change, ledger).await?;
        }
        Ok(())
    }
}

impl BalanceSettings {
    fn check(&self, direction: Direction) -> Result<()> {
        let refuse = |problem| Err(Code::InvalidBalanceSettings.field("settings", problem));
        if self.balance_scope == BalanceScope::Internal {
            return refuse("cannot have the scope `internal`");
        }
        if self.allow_overdraft && direction == Direction::Debit {
            return refuse("can allow overdraft only on a credit balance");
        }
        if self.overdraft_limit.is_some() != self.overdraft_limit_enabled {
            return refuse("must have `overdraftLimit` exactly when it is enabled");
        }
        if self.overdraft_limit.is_some_and(|limit| limit <= Amount::ZERO) {
            return refuse("must have an `overdraftLimit` above zero");
        }
        Ok(())
    }
}
