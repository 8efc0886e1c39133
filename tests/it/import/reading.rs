//! How a file's text becomes payments, and what is refused.

use harness::server::Shape;
use serde_json::json;

use super::{HEADER, assert_faults, assert_posted, assert_says, import, imported};
use crate::bank::{Bank, column};

#[tokio::test]
async fn a_sheet_is_the_same_however_it_was_saved() {
    let bank = Bank::open(Shape::Embedded).await;
    let clean = "reference,date,from,to,amount,asset,description\n\
                 7,2024-01-31,@external/USD,shop,1234.5,USD,Crème brûlée à côté\n\
                 8,2024-02-01,shop,fees,2,USD,\"Two\nlines\"\n";
    assert_eq!(import(&bank, "postings", clean).await.success(), "2 posted, 0 already posted, 0 refused.");

    let german = "sep=;\r\nZahlungen\r\n;;\r\n Amount ;Currency;TO;From;Memo;Transaction_Date;Ref;Notiz;\r\n\
                  1.234,50 $;usd;shop;@external/USD;Crème brûlée à côté;31.01.2024;7;x;\r\n;;;;;;;;\r\n  \r\n\
                  2,00;USD;fees; shop ;\"Two\r\nlines\";1 Feb 2024;8;;";
    let tabs = format!("\u{feff}{}", clean.replace(',', "\t"));
    let american =
        clean.replace("1234.5", "\"$1,234.50\"").replace("2024-02-01", "2/1/24").replace("2024-01-31", "1/31/24");
    for (arguments, content) in [
        ("postings", format!("\u{feff}{clean}").into_bytes()),
        ("postings", clean.replace('\n', "\r").into_bytes()),
        ("postings", clean.replace('è', "e\u{300}").into_bytes()),
        ("postings --encoding windows-1252 --ignore Notiz", german.chars().map(|latin| latin as u8).collect()),
        ("postings", tabs.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("postings", tabs.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("postings --date-order month-first", american.into_bytes()),
        ("postings --set asset=USD", clean.replace(",asset", "").replace(",USD", "").into_bytes()),
    ] {
        let outcome = import(&bank, arguments, &content).await;
        assert_eq!(outcome.stdout, "0 posted, 2 already posted, 0 refused.\n", "{}: {outcome}", content.escape_ascii());
    }
    assert_eq!(bank.funds().await, ["100", "1232.5", "2"]);
}

#[tokio::test]
async fn every_fault_is_named_by_its_line_and_nothing_is_posted() {
    let bank = Bank::open(Shape::Embedded).await;
    bank.post("/assets", json!({"name": "Yen", "type": "currency", "code": "JPY", "scale": 0})).await.created();
    bank.post("/accounts", json!({"alias": "yen", "assetCode": "JPY", "type": "deposit"})).await.created();
    let lines = [
        ("a,wallet,shop,1,USD,,\"Two\nlines\"", None),
        ("", None),
        ("b,wallet,shop,1.234,USD,,", Some("could be 1.234 or 1234. Say which with --decimal-mark")),
        ("c,wallet,shop,1,USD,01/02/2024,", Some("could be 2024-02-01 or 2024-01-02. Say which with --date-order")),
        ("d,wallet,nobody,1,USD,,", Some("nobody")),
        ("e,wallet,shop,1,EUR,,", Some("EUR")),
        ("f,@external/JPY,yen,1.5,JPY,,", Some("JPY")),
        ("g,wallet,shop,1,USD,2999-01-01,", Some("future")),
        ("a,wallet,shop,1,USD,,", Some("is also on line 2")),
        ("1.2E+15,wallet,shop,1,USD,,", Some("shortened by a spreadsheet")),
        ("h,wallet,shop,12,50,USD,,", Some("the header has 7 cells, and this line 8")),
        ("Total,,,18.5,,,", Some("`asset` is empty")),
        ("k,wallet,shop,-1,USD,,", Some("must be more than zero")),
        ("l,wallet,shop,R$1,USD,,", Some("is not a number")),
        ("m,wallet,shop,1,USD,2024-01-31 10:00 IST,", Some("Write its offset")),
        ("n,wallet,shop,1,USD,,\"Pipe\" 3", Some("text follows the quote")),
        ("i,wallet,shop,1,USD,,\"Open\nj,wallet,shop,1,USD,,", Some("a quote is not closed")),
    ];
    let (mut content, mut expected) = (format!("reference,{HEADER},date,description\n"), Vec::new());
    for (text, fault) in lines {
        expected.extend(fault.map(|words| (content.lines().count() as u32 + 1, words)));
        content += &format!("{text}\n");
    }
    let before = bank.snapshot().await;
    for line_end in ["\n", "\r\n", "\r"] {
        assert_faults(&import(&bank, "postings", content.replace('\n', line_end)).await, &expected);
    }
    assert_eq!(bank.snapshot().await, before);
}

#[tokio::test]
async fn a_file_that_cannot_be_read_says_what_to_do() {
    let bank = Bank::open(Shape::Embedded).await;
    let cyrillic = b"from,to,amount,asset,memo\nwallet,shop,1,USD,\xc2\xfb\xef\xeb\xe0\xf2\xe0 \xe7\xe0 \xec\xe0\xe9\n";
    for (content, words) in [
        (&b""[..], "The file is empty"),
        (b"PK\x03\x04\x14\0", "Save it as XLSX or CSV"),
        (b"from;to;amount\nwallet;shop;1\n", "--set asset=VALUE"),
        (b"from,to,amount,asset,Amount\nwallet,shop,1,USD,2\n", "`amount` is given twice"),
        (HEADER.as_bytes(), "no lines below its header"),
        (cyrillic, "line 2: some of it is not UTF-8"),
        (b"from,to,amount,asset,memo\nwallet,shop,1,USD,Caf\xe9\n", "--encoding"),
        (b"wallet,shop,1,USD\nfrom,to,amount,asset\nwallet,shop,2,USD\n", "line 1: it looks like data"),
        (b"from,to,amount,asset,metadata.import\nwallet,shop,1,USD,x\n", "is where --name is kept"),
    ] {
        assert_says(&import(&bank, "postings --name may", content).await, &[words]);
    }
    assert_eq!(bank.funds().await, ["100", "0", "0"]);
    import(&bank, "postings --name may --encoding windows-1251", cyrillic).await.success();
    let posted = bank.get("/transactions?metadata.import=may").await.expect(200);
    assert_eq!(posted["items"][0]["description"], "Выплата за май");
}

#[tokio::test]
async fn a_stray_quote_never_makes_one_payment_of_two() {
    let bank = Bank::open(Shape::Embedded).await;
    let file = |first: &str, second: &str| {
        format!("from,to,description,amount,asset\nwallet,shop,{first},5,USD\nwallet,fees,{second},70,USD\n")
    };
    for (first, second) in [(r#""Pipe 3"""#, r#""Rent""#), (r#""Open"#, r#"Pipe 3""#), (r#""Open"#, "Rent")] {
        let outcome = import(&bank, "postings --name may", file(first, second)).await;
        assert_faults(&outcome, &[(2, "a quote is not closed")]);
    }
    assert_eq!(bank.funds().await, ["100", "0", "0"]);

    let address = "Rua Augusta, 12, apt 3\nSão Paulo, SP, Brasil";
    assert_posted(import(&bank, "postings --name may", file(r#"Pipe 3""#, &format!("\"{address}\""))).await, 2, 0);
    assert_eq!(column(&imported(&bank, "may").await, "description"), [r#"Pipe 3""#, address]);
    assert_eq!(bank.funds().await, ["25", "5", "70"]);
}

#[tokio::test]
async fn a_column_with_content_is_used_or_named() {
    let bank = Bank::open(Shape::Embedded).await;
    let file = format!("{HEADER},Posting Date,Status,,Empty\nwallet,shop,5,USD,2025-03-14,Paid,x,\n");
    let outcome = import(&bank, "postings --name may", &file).await;
    let advice = ["--map 'Posting Date=date'", "--ignore 'Posting Date'", "--ignore 'Status'", "--ignore 'column7'"];
    assert_says(&outcome, &advice);
    assert!(!outcome.stderr.contains("Empty"), "{outcome}");

    let sound = "postings --name may --map posting-date=date --map Status=metadata.status --ignore column7";
    for (flag, words) in [
        ("--ignore Notes", "no such column"),
        ("--map Empty=data", "Did you mean `date`?"),
        ("--set amount=6", "`amount` is given twice"),
    ] {
        assert_says(&import(&bank, &format!("{sound} {flag}"), &file).await, &[words]);
    }
    assert_eq!(bank.funds().await, ["100", "0", "0"]);

    assert_posted(import(&bank, sound, &file).await, 1, 0);
    let posted = &imported(&bank, "may").await["items"][0];
    assert_eq!(posted["createdAt"], "2025-03-14T00:00:00Z");
    assert_eq!(posted["metadata"], json!({"import": "may", "status": "Paid"}));
}

#[tokio::test]
async fn spellings_with_one_meaning_are_read() {
    let bank = Bank::open(Shape::Embedded).await;
    let file = format!(
        "{HEADER},date,\n\
         @external/USD,shop,\"US$1,250.50\",USD,2025-03-14 21:30:00 -0300\n\
         @external/USD,shop,$2 USD,USD,20250314,\n"
    );
    assert_posted(import(&bank, "postings --name may", file).await, 2, 0);
    let posted = imported(&bank, "may").await;
    assert_eq!(column(&posted, "amount"), ["1250.5", "2"]);
    assert_eq!(column(&posted, "createdAt"), ["2025-03-15T00:30:00Z", "2025-03-14T00:00:00Z"]);
}

#[tokio::test]
async fn cells_of_the_ledgers_own_reports_are_read() {
    let bank = Bank::open(Shape::Embedded).await;
    bank.account("@till").await;
    let description = "=1+1, \"twice\"";
    let file = "\u{feff}from,to,amount,asset,date,description\r\n\
                \"'@external/USD\",\"'@till\",5,\"USD\",\"2025-03-14T21:30:00.123456Z\",\"'=1+1, \"\"twice\"\"\"\r\n";
    assert_posted(import(&bank, "postings --name may", file).await, 1, 0);
    let posted = imported(&bank, "may").await;
    assert_eq!(column(&posted, "description"), [description]);
    assert_eq!(column(&posted, "createdAt"), ["2025-03-14T21:30:00.123456Z"]);
    assert_eq!(bank.available("@till").await, "5");
}
