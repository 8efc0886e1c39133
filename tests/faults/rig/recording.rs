//! A switch that makes the database refuse journal entries, as a full disk would, while all else works.
//!
//! Unlike a lock, it leaves no waiting statement behind to record an entry after its replica has died.

use harness::client::{Book, eventually};
use harness::server::Installation;

pub struct Recording(Installation);

impl Recording {
    /// The database's reason for refusing.
    pub const FAILURE: &str = "no space left for entries";

    /// Installs the switch in a migrated database.
    pub async fn control(installation: &Installation) -> Self {
        let failure = Self::FAILURE;
        let switch = format!(
            "CREATE TABLE stall ();
             CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                 IF EXISTS (SELECT FROM stall) THEN RAISE disk_full USING MESSAGE = '{failure}'; END IF;
                 RETURN NEW;
             END $$;
             CREATE TRIGGER refuse BEFORE INSERT ON entries FOR EACH ROW EXECUTE FUNCTION refuse()"
        );
        installation.sql(&switch).await;
        Self(installation.clone())
    }

    pub async fn stall(&self) {
        self.0.sql("INSERT INTO stall DEFAULT VALUES").await;
    }

    pub async fn resume(&self) {
        self.0.sql("DELETE FROM stall").await;
    }

    /// Stalls recording and has `alice` pay `bob`. With direct writes failing, only the queue can earn the 201.
    pub async fn pay_through_queue(&self, book: &Book, amount: u32) -> String {
        self.stall().await;
        let payment = book.pay("alice", "bob", amount).key(fastrand::u64(..));
        let accepted = async || Some(payment.clone().await).filter(|reply| reply.status != 503);
        eventually("a posting goes through the queue", accepted).await.created()
    }
}
