//! What new accounts name in other rows. It is read once for a whole batch, with one statement for each table.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use sea_orm::{QuerySelect, TryGetableMany};

use super::{Model, NewAccount};
use crate::entities::prelude::*;
use crate::entities::{account_type, asset, ledger, portfolio, segment};
use crate::posting::{Direction, EXTERNAL};
use crate::store::sql;

/// Each field has only what exists, of all that the batch names.
#[derive(Default)]
pub struct References {
    asset_codes: HashSet<String>,
    validates_types: bool,
    directions_of_types: HashMap<String, Direction>,
    asset_codes_of_parents: HashMap<AccountId, String>,
    segments: HashSet<SegmentId>,
    entities_of_portfolios: HashMap<PortfolioId, Option<String>>,
}

impl References {
    pub async fn read(change: &Change, ledger: &InLedger, accounts: &[&mut NewAccount]) -> Result<Self> {
        let reader = Reader { change, ledger };
        let codes = accounts.iter().map(|new| new.asset_code.clone()).collect();
        let types = accounts.iter().map(|new| new.r#type.to_lowercase()).collect();
        let parents = accounts.iter().filter_map(|new| Some(new.parent_account_id?.0)).collect();
        let segments = accounts.iter().filter_map(|new| Some(new.segment_id?.0)).collect();
        let portfolios = accounts.iter().filter_map(|new| Some(new.portfolio_id?.0)).collect();

        Ok(Self {
            asset_codes: reader.texts::<asset::Model>(asset::Column::Code, codes).await?,
            validates_types: ledger::Model::of(&change.db, ledger.id).await?.settings.accounting.validate_account_type,
            directions_of_types: directions_of_types(change, ledger, types).await?,
            asset_codes_of_parents: reader.by_ids::<Model, _, _>(&["id", "asset_code"], parents).await?,
            segments: reader.by_ids::<segment::Model, SegmentId, _>(&["id"], segments).await?,
            entities_of_portfolios: reader.by_ids::<portfolio::Model, _, _>(&["id", "entity_id"], portfolios).await?,
        })
    }

    /// Refuses an account that names something which its ledger does not have.
    pub fn check(&self, new: &NewAccount) -> Result<()> {
        let is_registered = self.directions_of_types.contains_key(&new.r#type.to_lowercase());
        if self.validates_types && new.r#type != EXTERNAL && !is_registered {
            let problem = "is not the `keyValue` of an account type of this ledger";
            return Err(Code::UnregisteredType.field("type", problem));
        }
        if !self.asset_codes.contains(&new.asset_code) {
            return Err(Code::UnknownAsset.field("assetCode", "names no asset of this ledger"));
        }
        match new.parent_account_id.map(|id| self.asset_codes_of_parents.get(&id)) {
            Some(None) => return Err(crud::names_none::<Model>("parentAccountId", Code::InvalidParentAccount)),
            Some(Some(code)) if *code != new.asset_code => {
                return Err(Code::ParentInOtherAsset.field("parentAccountId", format!("holds {code}")));
            }
            _ => {}
        }
        if new.segment_id.is_some_and(|id| !self.segments.contains(&id)) {
            return Err(crud::names_none::<segment::Model>("segmentId", Code::UnknownSegment));
        }
        if new.portfolio_id.is_some_and(|id| !self.entities_of_portfolios.contains_key(&id)) {
            return Err(crud::names_none::<portfolio::Model>("portfolioId", Code::UnknownPortfolio));
        }
        Ok(())
    }

    /// The direction of the balance that an account of this type starts with.
    pub fn direction_of(&self, account_type: &str) -> Direction {
        match account_type {
            EXTERNAL => Direction::Debit,
            _ => self.directions_of_types.get(&account_type.to_lowercase()).copied().unwrap_or(Direction::Credit),
        }
    }

    pub fn entity_of(&self, portfolio: PortfolioId) -> Option<String> {
        self.entities_of_portfolios.get(&portfolio)?.clone()
    }
}

async fn directions_of_types(
    change: &Change,
    ledger: &InLedger,
    keys: BTreeSet<String>,
) -> Result<HashMap<String, Direction>> {
    use account_type::Column::{Class, Contra, KeyValue};
    let select = crud::all::<account_type::Model>(ledger).select_only().columns([KeyValue, Class, Contra]);
    let select = select.filter(sql::any_of(change.db.get_database_backend(), KeyValue, keys));
    let types = with_timeout(select.into_tuple().all(&change.db)).await?;
    Ok(types.into_iter().map(|(key, class, contra)| (key, account_type::direction(class, contra))).collect())
}

/// Reads only the columns that are needed, since a thousand rows could have hundreds of megabytes of metadata.
struct Reader<'a> {
    change: &'a Change,
    ledger: &'a InLedger,
}

impl Reader<'_> {
    /// Returns those of the texts that some row has in this column.
    async fn texts<R: Resource<Scope = InLedger>>(
        &self,
        column: impl ColumnTrait,
        texts: BTreeSet<String>,
    ) -> Result<HashSet<String>> {
        let db = &self.change.db;
        let select = crud::all::<R>(self.ledger).select_only().column(column);
        let select = select.filter(sql::any_of(db.get_database_backend(), column, texts));
        Ok(with_timeout(select.into_tuple::<String>().all(db)).await?.into_iter().collect())
    }

    async fn by_ids<R: Resource<Scope = InLedger>, Row: TryGetableMany, Rows: FromIterator<Row>>(
        &self,
        columns: &[&'static str],
        ids: BTreeSet<Uuid>,
    ) -> Result<Rows> {
        let db = &self.change.db;
        let mut rows = Vec::new();
        if !ids.is_empty() {
            let select = crud::all::<R>(self.ledger).select_only().exprs(columns.iter().copied().map(Expr::col));
            let found = sql::with_ids(db.get_database_backend(), select, "id", ids.into_iter().collect());
            rows = with_timeout(db.query_all(&found)).await?;
        }
        rows.iter().map(|row| Ok(row.try_get_many_by_index()?)).collect()
    }
}
