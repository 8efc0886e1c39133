//! Creating, patching and deleting balances.

use sea_orm::{IntoActiveModel, NotSet, Set, SqlErr};

use super::view::BalanceView;
use crate::entities::account;
use crate::entities::prelude::*;
use crate::posting::{DEFAULT_KEY, Direction, EXTERNAL, MIRROR_KEY, Overdraft, Position};
use crate::store::balances;
use crate::store::tables::balance::{ActiveModel, BalanceScope, BalanceSettings, Column, Entity, Model, of_account};
use crate::values::Amount;

/// Of one account. Its list of operations reads each of them.
const BALANCES_MAX: u64 = 250;

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct NewBalance {
    /// Without spaces. It is kept in lower case, and is unique in the account.
    #[oai(validator(max_length = 100))]
    key: String,
    /// By default `credit`.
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

/// Gives a new account the balance that every account starts with.
pub async fn insert_default(change: &mut Change, ledger: &InLedger, account: &account::Model) -> Result<()> {
    Model::default_of(account).insert(change, ledger).await.map(drop)
}

pub async fn create(
    change: &mut Change,
    ledger: &InLedger,
    account_id: AccountId,
    new: NewBalance,
) -> Result<BalanceView> {
    let (account, key): (account::Model, _) =
        (crud::by_id(&change.db, ledger, account_id).await?, new.key.to_lowercase());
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
    let mut row = Model::default_of(&account).sibling(key, new.direction.unwrap_or(Direction::Credit));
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
        change.barrier(ledger.id).await?;
    }
    let position = balances::read(&change.db, Entity::find_by_id(row.number)).await?.remove(0).position;
    if row == old {
        return Ok(BalanceView::new(ledger, row, position));
    }
    if matches!(row.overdraft(), Overdraft::UpTo(limit) if limit < position.overdraft_used) {
        let problem = format!("is below the {} that the balance owes", position.overdraft_used);
        return Err(Code::LimitBelowDebt.field("settings.overdraftLimit", problem));
    }
    // Not the figures, which balance sync may have moved.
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

impl Model {
    fn default_of(account: &account::Model) -> Self {
        Self {
            number: 0,
            id: BalanceId(Uuid::now_v7()),
            ledger_id: account.ledger_id,
            account_id: account.id,
            alias: account.alias.clone(),
            key: DEFAULT_KEY.into(),
            asset_code: account.asset_code.clone(),
            account_type: account.r#type.clone(),
            direction: if account.r#type == EXTERNAL { Direction::Debit } else { Direction::Credit },
            allow_sending: true,
            allow_receiving: true,
            settings: None,
            is_mirrored: false,
            version: 0,
            available: Amount::ZERO,
            on_hold: Amount::ZERO,
            overdraft_used: Amount::ZERO,
            created_at: account.created_at,
            updated_at: account.created_at,
            deleted_at: None,
        }
    }

    /// Another balance of this one's account.
    fn sibling(&self, key: String, direction: Direction) -> Self {
        let now = Time::now();
        Self {
            id: BalanceId(Uuid::now_v7()),
            key,
            direction,
            allow_sending: true,
            allow_receiving: true,
            settings: None,
            is_mirrored: false,
            version: 0,
            available: Amount::ZERO,
            on_hold: Amount::ZERO,
            overdraft_used: Amount::ZERO,
            created_at: now,
            updated_at: now,
            ..self.clone()
        }
    }

    pub async fn insert(self, change: &mut Change, ledger: &InLedger) -> Result<BalanceView> {
        let insert = Entity::insert(ActiveModel { number: NotSet, ..self.clone().into_active_model() });
        insert.exec_without_returning(&change.db).await.map_err(|error| match error.sql_err() {
            Some(SqlErr::UniqueConstraintViolation(_)) => {
                Code::BalanceKeyTaken.field("key", "is taken in this account")
            }
            _ => error.into(),
        })?;
        Ok(announce(change, "created", BalanceView::new(ledger, self, Position::default())))
    }

    /// Applies a patch to the row in memory, and gives the account its mirror when that is first needed.
    async fn set_rules(&mut self, change: &mut Change, ledger: &InLedger, patch: BalancePatch) -> Result<()> {
        self.allow_sending = patch.allow_sending.unwrap_or(self.allow_sending);
        self.allow_receiving = patch.allow_receiving.unwrap_or(self.allow_receiving);
        let Some(settings) = patch.settings else { return Ok(()) };
        settings.check(self.direction)?;
        self.is_mirrored |= settings.allow_overdraft;
        self.settings = Some(settings);
        let mirrors = of_account(ledger.id, self.account_id).filter(Column::Key.eq(MIRROR_KEY));
        if self.is_mirrored && mirrors.count(&change.db).await? == 0 {
            let settings =
                Some(BalanceSettings { balance_scope: BalanceScope::Internal, ..BalanceSettings::default() });
            Self { settings, ..self.sibling(MIRROR_KEY.into(), Direction::Debit) }.insert(change, ledger).await?;
        }
        Ok(())
    }
}

impl BalanceSettings {
    fn check(&self, direction: Direction) -> Result<()> {
        let problem = match self.overdraft_limit {
            _ if self.balance_scope == BalanceScope::Internal => "cannot have the scope `internal`",
            _ if self.allow_overdraft && direction == Direction::Debit => {
                "can allow overdraft only on a credit balance"
            }
            limit if limit.is_some() != self.overdraft_limit_enabled => {
                "must have `overdraftLimit` exactly when it is enabled"
            }
            Some(limit) if limit <= Amount::ZERO => "must have an `overdraftLimit` above zero",
            _ => return Ok(()),
        };
        Err(Code::InvalidBalanceSettings.field("settings", problem))
    }
}
