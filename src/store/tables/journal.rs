//! A ledger's journal as the database knows it.

use sea_orm::entity::prelude::*;
use sea_orm::{ExprTrait, IntoActiveModel, NotSet, QueryOrder, QueryTrait, UpdateMany};

use crate::error::{Code, Error, Result};
use crate::ids::{EpochId, LedgerId, PostingId};
use crate::posting::{Hash, Head, Stamp};
use crate::store::with_timeout;
use crate::values::Time;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "journals")]
pub struct Model {
    #[sea_orm(primary_key)]
    pub number: i32,
    pub ledger_id: LedgerId,
    pub tenant_id: String,
    /// The number and the hash of the last recorded entry, and the id and the time of its last posting.
    pub head: i64,
    pub hash: Vec<u8>,
    pub last_id: PostingId,
    pub recorded_at: Time,
    /// Only entries of this epoch may be recorded.
    pub epoch: EpochId,
    pub state: State,
    /// The queue that this epoch has published to, if any.
    pub queue: Option<String>,
    pub halt_reason: Option<String>,
    /// The list of changed balances was lost, so every balance row must be brought up.
    pub needs_resync: bool,
    /// When an operator last let the ledger go on after a loss.
    pub loss_accepted_at: Option<Time>,
    /// An epoch that release 0.1.0 left open. Its Redis keys lack the installation's name.
    pub unnamed_epoch: Option<EpochId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, DeriveActiveEnum)]
#[sea_orm(rs_type = "String", db_type = "Text", rename_all = "lowercase")]
pub enum State {
    /// Everything is recorded and there is no live state.
    Idle,
    /// The epoch is installed in the live state and takes postings.
    Open,
    /// The live state is lost. What the epoch has in the queue is still to be recorded.
    Closing,
    /// Acknowledged postings may be lost. Only an operator can go on.
    Halted,
    /// Closing, after an operator accepted the loss.
    Reopened,
}

super::no_relations!();

impl Model {
    pub fn empty(tenant_id: String, ledger_id: LedgerId) -> ActiveModel {
        let journal = Self {
            number: 0,
            ledger_id,
            tenant_id,
            head: 0,
            hash: vec![0; blake3::OUT_LEN],
            last_id: PostingId::default(),
            recorded_at: Time::default(),
            epoch: EpochId(Uuid::new_v4()),
            state: State::Idle,
            queue: None,
            halt_reason: None,
            needs_resync: false,
            loss_accepted_at: None,
            unnamed_epoch: None,
        };
        ActiveModel { number: NotSet, ..journal.into_active_model() }
    }

    pub async fn of(db: &impl ConnectionTrait, ledger_id: LedgerId) -> Result<Self> {
        let found = with_timeout(Entity::find().filter(Column::LedgerId.eq(ledger_id)).one(db)).await?;
        found.ok_or_else(|| Code::NotFound.because(format!("There is no ledger {ledger_id}.")))
    }

    /// All journals, oldest first, or only that of one ledger.
    pub async fn list(db: &impl ConnectionTrait, only: Option<LedgerId>) -> Result<Vec<Self>> {
        let select = Entity::find().apply_if(only, |select, id| select.filter(Column::LedgerId.eq(id)));
        Ok(select.order_by_asc(Column::Number).all(db).await?)
    }

    pub fn recorded_head(&self) -> Result<Head> {
        let hash = Hash::new(self.hash.as_slice().try_into().map_err(Error::internal)?);
        Ok(Head { number: self.head, hash, stamp: Stamp { id: self.last_id, time: self.recorded_at } })
    }

    pub fn is_unnamed(&self) -> bool {
        self.unnamed_epoch == Some(self.epoch)
    }

    /// An update that applies only while the row still has this epoch and this state.
    pub fn update(&self, changes: ActiveModel) -> UpdateMany<Entity> {
        let unchanged = Column::Epoch.eq(self.epoch).and(Column::State.eq(self.state));
        Entity::update_many().set(changes).filter(Column::Number.eq(self.number)).filter(unchanged)
    }
}
