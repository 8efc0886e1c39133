//! The runbook's commands for backup and restore, run as they are written there.

use std::process::Command;

use harness::client::{Reply, eventually, until};
use harness::server::{Installation, Shape, binary, finish};

use super::scrape::reaches;
use crate::bank::Bank;

const RUNBOOK: &str = include_str!("../../../docs/runbook.md");

on_shapes!(all: a_backup_alone_brings_the_books_back);
on_shapes!([Redis, Async]: newer_state_in_redis_halts_the_ledger_until_it_is_reopened);

async fn a_backup_alone_brings_the_books_back(shape: Shape) {
    let mut bank = restored_to_before_the_second_payment(shape).await;
    if let Shape::Redis | Shape::Async = shape {
        let keys = bank.installation().redis(&["KEYS", &bank.installation().redis_key(&bank.ledger, "*").await]).await;
        bank.installation().redis(&Vec::from_iter(["DEL"].into_iter().chain(keys.lines()))).await;
    }
    bank.server.restart().await;
    assert_goes_on_from_the_backup(&bank).await;
}

async fn newer_state_in_redis_halts_the_ledger_until_it_is_reopened(shape: Shape) {
    let mut bank = restored_to_before_the_second_payment(shape).await;
    bank.server.restart().await;
    let operator = bank.server.client();
    settled_answer(&bank).await.refused(503, "P001");
    bank.pay("wallet", "shop", 1).await.refused(503, "P001");
    reaches(&operator, "partida_halted_ledgers", 1.0).await;

    let variables = [("DATABASE_URL", bank.installation().setting("DATABASE_URL")), ("LEDGER_ID", &bank.ledger)];
    follow("Reopen a ledger", &bank, &variables).await;
    until("the ledger serves again", async || bank.balances("wallet").await.status == 200).await;
    reaches(&operator, "partida_halted_ledgers", 0.0).await;
    assert_goes_on_from_the_backup(&bank).await;
}

/// `wallet` pays 10, the running server is backed up, and `wallet` pays 20. The server is left stopped.
async fn restored_to_before_the_second_payment(shape: Shape) -> Bank {
    let installation = Installation::new(shape).await;
    let (database, variable) = match shape {
        Shape::Embedded => ("SQLite", "DATA_DIR"),
        _ => ("PostgreSQL", "DATABASE_URL"),
    };
    let settings = [(variable, installation.setting(variable))];
    let mut bank = Bank::at(&installation).await;
    bank.pay("wallet", "shop", 10).key("first").await.created();
    bank.audit(2).await;
    follow(&format!("Back up {database}"), &bank, &settings).await;
    bank.pay("wallet", "shop", 20).key("second").await.created();
    bank.audit(3).await;

    bank.server.terminate().await.success();
    if shape != Shape::Embedded {
        installation.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public").await;
    }
    follow(&format!("Restore {database}"), &bank, &settings).await;
    bank
}

async fn assert_goes_on_from_the_backup(bank: &Bank) {
    settled_answer(bank).await.expect(200);
    assert_eq!(bank.funds().await, ["90", "10", "0"]);
    bank.audit(2).await;
    for (key, value, is_in_backup) in [("first", 10, true), ("second", 20, false)] {
        let again = bank.pay("wallet", "shop", value).key(key).await;
        assert_eq!((again.status, again.replayed()), (201, is_in_backup), "{again}");
    }
    assert_eq!(bank.funds().await, ["70", "30", "0"]);
    bank.audit(3).await;
}

/// The answer to a read, once the ledger is no longer recovering.
async fn settled_answer(bank: &Bank) -> Reply {
    let read = async || Some(bank.balances("wallet").await).filter(|reply| reply.code() != "P503");
    eventually("the ledger has recovered or halted", read).await
}

/// Runs the runbook's block that starts with this comment, in the installation's folder.
async fn follow(comment: &str, bank: &Bank, variables: &[(&str, &str)]) {
    let (_, rest) = RUNBOOK.split_once(&format!("# {comment}\n")).expect("the runbook has the block");
    let (script, _) = rest.split_once("```").expect("the end of the block");
    let mut shell = Command::new("sh");
    shell.args(["-euc", &format!("partida() {{ \"$0\" \"$@\"; }}\n{script}")]).arg(binary());
    shell.env_clear().envs(std::env::vars().filter(|(name, _)| name == "PATH")).envs(variables.iter().copied());
    shell.current_dir(bank.installation().folder());
    finish(shell).await.success();
}
