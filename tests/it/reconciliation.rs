//! A bank's statements, held against an account.

use harness::client::{Book, Request, transfer};
use harness::server::{Installation, Server, Shape};
use serde_json::{Value, json};

use crate::accounting::{company, open_accounts};
use crate::bank::{at_once, text, with};
use crate::export::{export, import};
use crate::lookup::{account_id, all, id, lines, words};

on_shapes!([Embedded, Async]:
    lines_are_matched_and_the_balance_is_proved,
    an_overlapping_file_adds_nothing_twice,
    people_match_unmatch_and_post,
);

struct Office {
    server: Server,
    book: Book,
    account: String,
}

impl Office {
    /// Its bank account has 1,000 from the last day of February.
    async fn open(shape: Shape) -> Self {
        let server = Installation::new(shape).await.start().await;
        let book = company(&server).await;
        open_accounts(&book, &["asset bank", "revenue sales", "expense costs"]).await;
        let office = Self { account: account_id(&book, "bank").await, server, book };
        office.book_entry("02-28", 1000, json!({})).await;
        office
    }

    /// Money that comes in is positive. Returns the id of the transaction.
    async fn book_entry(&self, day: &str, amount: i64, fields: Value) -> String {
        let body = if amount > 0 { transfer("bank", "sales", amount) } else { transfer("costs", "bank", -amount) };
        let dated = with(&body, json!({"transactionDate": format!("2025-{day} 23:30:00")}));
        self.book.send(with(&dated, fields)).key(fastrand::u64(..)).await.created()
    }

    fn path(&self, rest: &str) -> String {
        format!("/accounts/{}/{rest}", self.account)
    }

    fn upload(&self, query: &str, file: &str) -> Request {
        self.book.post(&self.path(&format!("bank-statements?{query}")), file)
    }

    async fn report(&self, query: &str) -> Value {
        self.book.get(&format!("/reports/reconciliation?account_id={}{query}", self.account)).await.expect(200)
    }

    async fn lines(&self, query: &str) -> Vec<Value> {
        all(&self.book, &self.path(&format!("bank-lines?{query}"))).await
    }
}

fn open_amounts(report: &Value) -> [String; 2] {
    ["openLines", "openOperations"].map(|side| lines(&report[side], "amount").join(" "))
}

async fn lines_are_matched_and_the_balance_is_proved(shape: Shape) {
    let office = Office::open(shape).await;
    office.book_entry("03-01", 70, json!({"metadata": {"reference": "INV-1001"}})).await;
    let patched = office.book_entry("03-02", 70, json!({})).await;
    office.book.patch(&format!("/transactions/{patched}"), json!({"metadata": {"reference": 4711}})).await.expect(200);
    for (day, amount) in [("03-10", 11), ("03-10", 22), ("03-15", -50), ("03-16", -50), ("03-30", -8), ("04-01", 5)] {
        office.book_entry(day, amount, json!({})).await;
    }
    let file = "Date,Reference,Description,Amount,Balance\n\
        2025-03-11,,Cards,33,1033\n2025-03-15,,Rent,-50,983\n2025-03-20,4711,,70,1053\n\
        2025-03-21,,Paid inv-1001,70,1123\n2025-03-31,,Early,5,1128\n2025-03-31,,Fee,-2,1126\n";

    let tried = office.upload("dry_run=true", file).await.expect(200);
    office.upload("", &file.replace("1126", "1127")).await.refused(400, "P015");
    assert!(office.lines("").await.is_empty());
    let uploaded = office.upload("", file).await.expect(201);
    for answer in [&tried, &uploaded] {
        assert_eq!(words(answer, "lines newLines matchedLines openingBalance closingBalance"), "6 6 4 1000 1126");
    }

    // Nothing tells which rent the bank has paid, and the 5 is in transit at the end of March.
    let report = office.report("").await;
    assert_eq!(open_amounts(&report), ["-50 5 -2", "-50 -50 -8"]);
    assert_eq!(
        words(&report, "ledgerBalance expectedBankBalance bankBalance difference isProved"),
        "1065 1126 1126 0 true"
    );
    assert_eq!(open_amounts(&office.report("&date=2025-04-01").await), ["-50 -2", "-50 -50 -8"]);
    assert_eq!(lines(&office.lines("status=open").await.into(), "description"), ["Rent", "Fee"]);

    let copy = Installation::embedded();
    import(&copy, &export(office.server.installation(), &office.book).await).await.success();
    let server = copy.start().await;
    assert_eq!(
        Office { book: office.book.on(&server), server, account: office.account.clone() }.report("").await,
        report
    );

    office.book_entry("01-15", 9, json!({})).await;
    assert_eq!(words(&office.report("").await, "difference isProved"), "-9 false");
}

async fn an_overlapping_file_adds_nothing_twice(shape: Shape) {
    let office = Office::open(shape).await;
    let file = |rows: &[&str]| format!("Dia;Valor;Saldo\n{}", rows.join("\n"));
    let rows =
        ["01/03/2025;-5;995", "02/03/2025;-5;990", "02/03/2025;-5;985", "03/03/2025;-1;984", "09/03/2025;-4;980"];
    let refusal = office.upload("", &file(&rows)).await.refused(400, "P015");
    assert!(text(&refusal["message"]).contains("--map"), "{refusal}");

    // The first download ends in the middle of a day. Later ones are read with its flags.
    let uploads =
        at_once([(); 3].map(|()| office.upload("map=Dia=date&date_order=day-first", &file(&rows[..2])))).await;
    assert_eq!(uploads.iter().filter(|reply| reply.status == 201).count(), 1, "{uploads:?}");
    office.upload("", &file(&rows[4..])).await.refused(409, "P016");
    let second = office.upload("", &file(&rows[1..4])).await.expect(201);
    assert_eq!(second["newLines"], 2);
    assert_eq!(office.upload("", &file(&rows[..2])).await.expect(200)["newLines"], 0);
    let lacking = "Date,Amount\n2025-03-01,-5\n2025-03-03,-1";
    office.upload("forget=true", lacking).await.refused(409, "P016");

    // Another format has other references, and an earlier month may come later.
    let ofx = "<OFX><STMTRS><STMTTRN><DTPOSTED>20250303<TRNAMT>-1<FITID>a</STMTTRN>\
        <STMTTRN><DTPOSTED>20250309<TRNAMT>-4<FITID>b</STMTTRN><LEDGERBAL><BALAMT>980<DTASOF>20250309</STMTRS></OFX>";
    assert_eq!(office.upload("", ofx).await.expect(201)["newLines"], 1);
    let february = office.upload("", &file(&["28/02/2025;1000;1000"])).await.expect(201);
    assert_eq!(words(&february, "newLines matchedLines"), "1 1");
    assert_eq!(words(&office.report("").await, "bankBalance isProved"), "980 true");

    let path = |upload: &Value| office.path(&format!("bank-statements/{}", text(&upload["statementId"])));
    office.book.delete(&path(&second)).await.refused(409, "P006");
    office.book.delete(&path(&february)).await.expect(204);
    assert_eq!(lines(&office.lines("").await.into(), "amount"), ["-5", "-5", "-5", "-1", "-4"]);
    assert_eq!(words(&office.report("").await, "bankBalance isProved"), "980 true");
}

#[tokio::test]
async fn without_balances_a_line_is_neither_doubled_nor_lost_on_a_files_first_day() {
    let office = Office::open(Shape::Embedded).await;
    let upload =
        |query, rows: &str| office.upload(query, &format!("Date,Reference,Amount\n{}", rows.replace(' ', "\n")));
    upload("", "2025-03-01,a,-5 2025-03-02,b,-5 2025-03-02,c,-7").await.expect(201);
    for (query, rows, new_lines) in [
        // The same days come in another format, which has other references.
        ("", "2025-03-01,1,-5 2025-03-02,2,-5 2025-03-02,3,-7", 0),
        ("first_day=whole", "2025-03-02,2,-5 2025-03-02,3,-7", 0),
        // These go on where the last download ended.
        ("", "2025-03-02,d,-5", 1),
        ("", "2025-03-02,c,-7 2025-03-02,d,-5 2025-03-02,e,-5 2025-03-03,f,-1", 2),
        ("first_day=rest", "2025-03-03,g,-1", 1),
    ] {
        if !query.is_empty() {
            let refusal = upload("", rows).await.refused(409, "P016");
            assert!(text(&refusal["message"]).contains("--first-day"), "{refusal}");
        }
        assert_eq!(
            upload(query, rows).await.expect(if new_lines > 0 { 201 } else { 200 })["newLines"],
            new_lines,
            "{rows}"
        );
    }
}

async fn people_match_unmatch_and_post(shape: Shape) {
    let office = Office::open(shape).await;
    office.book_entry("03-03", -20, json!({})).await;
    let hold = office.book.hold("costs", "bank", 1).await.created();
    office.book.act(&hold, "cancel").await.created();
    let file = "Date,Description,Amount\n2025-03-03,Power,-20\n2025-03-04,Fee,-2";
    office.upload("opening_balance=1000", file).await.expect(201);
    let [power, fee] = office.lines("").await.try_into().expect("two lines");

    let matched = format!("/bank-matches/{}", text(&power["matchId"]));
    let operations = office.book.get(&matched).await.expect(200)["operationIds"].clone();
    office.book.delete(&matched).await.expect(204);
    assert_eq!(office.upload("", file).await.expect(200)["matchedLines"], 0, "what was undone stays undone");
    let by_hand = |line| {
        office.book.post(&office.path("bank-matches"), json!({"lineIds": [id(line)], "operationIds": operations}))
    };
    by_hand(&fee).await.refused(422, "P018");
    by_hand(&power).await.created();
    by_hand(&power).await.refused(409, "P017");

    let post = |line| {
        office.book.post(&office.path(&format!("bank-lines/{}/post", id(line))), json!({"accountAlias": "costs"}))
    };
    post(&power).await.refused(409, "P017");
    let posted = at_once([post(&fee), post(&fee)]).await.into_iter().map(|reply| reply.expect(201));
    for posted in Vec::from_iter(posted).into_iter().chain([post(&fee).await.expect(201)]) {
        assert_eq!(words(&posted, "amount description createdAt source/0"), "2 Fee 2025-03-04T03:00:00Z costs");
    }
    let report = office.report("&date=2200-01-01").await;
    assert_eq!(open_amounts(&report), ["", ""]);
    assert_eq!(words(&report, "ledgerBalance isProved"), "978 true");
}
