//! The error catalogue. Codes that start with `P` are Partida's own, those in lower case OAuth 2's, the others Midaz's.

use std::fmt::{self, Display};

use sea_orm::{DbErr, RuntimeErr, sqlx};

use crate::ids::PostingId;

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! catalogue {
    ($($name:ident = $status:literal $code:literal $title:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code { $($name),* }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The HTTP status, the code and the title.
            pub const fn describe(self) -> (u16, &'static str, &'static str) {
                match self { $(Self::$name => ($status, $code, $title)),* }
            }
        }
    };
}

catalogue! {
    MissingField = 400 "0009" "Missing Field",
    InvalidField = 400 "0047" "Invalid Field",
    UnknownField = 400 "0053" "Unknown Field",
    MalformedBody = 400 "0094" "Malformed Body",
    InvalidPathId = 400 "0065" "Invalid Path Id",
    MetadataKeyTooLong = 400 "0050" "Metadata Key Too Long",
    MetadataValueTooLong = 400 "0051" "Metadata Value Too Long",
    NestedMetadata = 400 "0067" "Nested Metadata",
    TooDeep = 400 "0144" "Nested Too Deeply",
    TooManyKeys = 400 "0145" "Too Many Keys",
    BadRequest = 400 "P400" "Bad Request",
    ForeignOrigin = 403 "P403" "Foreign Host Or Origin",
    UnknownRoute = 404 "P404" "Unknown Route",
    MethodNotAllowed = 405 "P405" "Method Not Allowed",
    BodyTooSlow = 408 "P408" "Body Too Slow",
    BodyTooLarge = 413 "P413" "Body Too Large",

    MissingToken = 401 "MISSING_TOKEN" "Missing Token",
    InvalidToken = 401 "INVALID_TOKEN" "Invalid Token",
    MissingTenant = 401 "MISSING_TENANT" "Missing Tenant",
    InvalidTenant = 401 "INVALID_TENANT" "Invalid Tenant",
    TooLittleScope = 403 "P003" "Too Little Scope",
    TenantSuspended = 403 "0131" "Tenant Suspended",
    UnknownTenant = 404 "TENANT_NOT_FOUND" "Tenant Not Found",
    TenantTaken = 409 "P004" "Tenant Name Or Id Taken",
    OverQuota = 429 "P005" "Over Quota",
    InvalidLogin = 400 "invalid_request" "Invalid Token Request",
    UnsupportedGrant = 400 "unsupported_grant_type" "Unsupported Grant Type",
    InvalidScope = 400 "invalid_scope" "Invalid Scope",
    InvalidClient = 401 "invalid_client" "Invalid Client",

    DatesReversed = 400 "0078" "Start After End",
    LimitTooHigh = 400 "0080" "Limit Too High",
    InvalidSortOrder = 400 "0081" "Invalid Sort Order",
    InvalidParameter = 400 "0082" "Invalid Query Parameter",
    OneDateOnly = 400 "0083" "Incomplete Date Range",
    InvalidDate = 400 "0131" "Invalid Date",
    FutureHistory = 400 "0140" "Date In The Future",
    MissingDate = 400 "0142" "Missing Date",
    CursorExpired = 410 "P008" "Cursor Expired",

    NotFound = 404 "0007" "Not Found",
    UnknownAlias = 404 "0085" "Alias Not Found",
    UnknownAsset = 404 "0034" "Asset Not Found",
    UnknownPortfolio = 404 "0035" "Portfolio Not Found",
    UnknownSegment = 404 "0036" "Segment Not Found",
    UnknownLedger = 404 "0037" "Ledger Not Found",
    UnknownOrganization = 404 "0038" "Organization Not Found",
    UnknownParentOrganization = 404 "0039" "Parent Organization Not Found",
    NotUpperCase = 400 "0004" "Code Not Upper Case",
    NotLetters = 400 "0033" "Code Not Letters",
    UnknownCurrency = 400 "0005" "Unknown Currency",
    InvalidAssetType = 400 "0040" "Invalid Asset Type",
    InvalidCountry = 400 "0032" "Invalid Country",
    InvalidParentAccount = 400 "0029" "Invalid Parent Account",
    ParentInOtherAsset = 400 "0030" "Parent In Another Asset",
    InvalidAlias = 400 "0096" "Invalid Alias",
    LedgerNameTaken = 409 "0002" "Ledger Name Taken",
    AssetTaken = 409 "0003" "Asset Name Or Code Taken",
    AliasTaken = 409 "0020" "Alias Taken",
    SegmentNameTaken = 409 "0015" "Segment Name Taken",
    KeyValueTaken = 409 "0108" "Key Value Taken",
    Taken = 409 "P009" "Already There",
    InUse = 409 "P006" "Still In Use",
    OwnAncestor = 400 "0091" "Own Parent",
    AccountNotEmpty = 400 "0012" "Account Not Empty",
    ExternalAccount = 400 "0074" "External Account Is Read-Only",
    UnregisteredType = 400 "0066" "Account Type Not Registered",
    UnknownAccountType = 404 "0109" "Account Type Not Found",
    InvalidKeyValue = 400 "0120" "Invalid Key Value",
    InvalidIndexEntity = 400 "0138" "Invalid Entity Name",
    UnknownSetting = 400 "0147" "Unknown Setting",
    InvalidSetting = 400 "0148" "Invalid Setting",
    MisplacedSetting = 400 "0149" "Setting Outside Its Group",
    ForbiddenTarget = 400 "P007" "Webhook Target Not Allowed",

    BalanceNotEmpty = 400 "0093" "Balance Not Empty",
    ExternalBalance = 400 "0124" "Additional Balance On An External Account",
    ReservedKey = 400 "0170" "Reserved Balance Key",
    InvalidDirection = 400 "0171" "Invalid Direction",
    InvalidBalanceSettings = 400 "0172" "Invalid Balance Settings",
    BalanceKeyTaken = 409 "0123" "Balance Key Taken",
    NoBalanceThen = 404 "0141" "No Balance At That Date",
    InternalPosting = 422 "0168" "Internal Balance Takes No Postings",
    InternalDelete = 422 "0169" "Internal Balance Cannot Be Deleted",
    InternalUpdate = 422 "0175" "Internal Balance Cannot Be Changed",
    LimitBelowDebt = 422 "0173" "Limit Below Overdraft Used",

    UnknownOperationRoute = 404 "0101" "Operation Route Not Found",
    UnknownTransactionRoute = 404 "0105" "Transaction Route Not Found",
    InvalidRouteType = 400 "0103" "Invalid Operation Type",
    TooFewRoutes = 400 "0104" "Too Few Operation Routes",
    TooManyRoutes = 400 "0158" "Too Many Operation Routes",
    InvalidRuleType = 400 "0111" "Invalid Rule Type",
    InvalidRule = 400 "0112" "Invalid Account Rule",
    RouteNotAnId = 400 "0115" "Route Is Not An Id",
    NoSourceRoute = 400 "0153" "No Source Route",
    NoDestinationRoute = 400 "0154" "No Destination Route",
    RouteLinked = 422 "0107" "Operation Route Still Linked",
    MissingRoute = 422 "0114" "No Transaction Route",
    RoutesDiffer = 422 "0116" "Routes Differ",
    OffRoute = 422 "0117" "Leg Is Off The Route",
    AliasOffRoute = 422 "0118" "Alias Not Allowed By The Route",
    TypeOffRoute = 422 "0119" "Account Type Not Allowed By The Route",
    OneWayRoute = 422 "0150" "Route Cannot Be Reverted",
    NoRouteForAction = 422 "0157" "No Routes For The Action",
    ActionNotAllowed = 422 "0162" "Action Not Allowed For The Route",
    HoldActionsIncomplete = 422 "0163" "Hold, Commit And Cancel Go Together",
    MissingDirectAction = 422 "0164" "Direct Action Missing",
    RevertNotAllowed = 422 "0165" "Revert On A One-Way Route",
    MissingRubric = 422 "0166" "Rubric Missing",
    MissingOverdraftRubric = 422 "0176" "Overdraft Rubric Missing",

    AmbiguousLeg = 400 "0072" "Ambiguous Leg",
    TotalsDiffer = 400 "0073" "Totals Differ",
    SameBalance = 400 "0090" "Same Balance On Both Sides",
    FutureDate = 400 "0121" "Future Date",
    DatedHold = 400 "0122" "Date On A Pending Transaction",
    NotAllowed = 400 "0024" "Sending Or Receiving Disabled",
    AlreadyReverted = 400 "0087" "Already Reverted",
    IsReversal = 400 "0088" "Is A Reversal",
    Repeated = 409 "0084" "Repeated Request",
    InsufficientFunds = 422 "0018" "Insufficient Funds",
    UnknownBalance = 422 "0019" "Unknown Balance",
    ExternalHold = 422 "0098" "Hold On An External Account",
    WrongStatus = 422 "0099" "Wrong Transaction Status",
    NotPositive = 422 "0125" "Value Not Positive",
    OutOfRange = 422 "P002" "Amount Out Of Range",
    OverLimit = 422 "0167" "Over The Overdraft Limit",
    HoldExpired = 422 "P010" "Hold Expired",
    ConditionFailed = 422 "P011" "Condition Not Met",
    TooMuch = 422 "P012" "More Than Is Left",
    TooFine = 422 "P013" "Finer Than The Asset's Scale",
    PeriodClosed = 422 "P014" "Period Closed",
    InvalidScript = 400 "0048" "Invalid DSL File",
    EmptyScript = 400 "0049" "Empty DSL File",

    InvalidBankFile = 400 "P015" "Invalid Bank File",
    BankFileConflict = 409 "P016" "Bank File Contradicts Stored Ones",
    AlreadyMatched = 409 "P017" "Already Matched",
    Unmatchable = 422 "P018" "Cannot Be Matched",

    Busy = 429 "P429" "Ledger Busy",
    Internal = 500 "P500" "Internal Error",
    OutcomeUnknown = 503 "0095" "Outcome Unknown",
    Halted = 503 "P001" "Ledger Halted",
    Unavailable = 503 "P503" "Service Unavailable",
}

const FULL_DISK: &str = "The database has no room to write. Try again.";

impl Code {
    pub fn because(self, message: impl Into<String>) -> Error {
        Error {
            code: self,
            message: abridged(message.into()),
            field: None,
            transaction_id: None,
            position: None,
            cause: None,
        }
    }

    /// A refusal of one field. `problem` continues a sentence that starts with the field's name.
    pub fn field(self, field: impl Display, problem: impl Display) -> Error {
        Error { field: Some(abridged(field.to_string())), ..self.because(format!("`{field}` {problem}.")) }
    }
}

/// A message may quote what a client sent, and a batch keeps its refusals. The cause is at the start or at the end.
fn abridged(text: String) -> String {
    const KEPT_BYTES: usize = 1000;
    if text.len() <= 2 * KEPT_BYTES {
        return text;
    }
    let start = text.floor_char_boundary(KEPT_BYTES);
    let end = text.ceil_char_boundary(text.len() - KEPT_BYTES);
    format!("{}…{}", &text[..start], &text[end..])
}

#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub field: Option<String>,
    pub transaction_id: Option<PostingId>,
    /// The place in an atomic batch of the item that it was refused for.
    pub position: Option<u16>,
    /// This goes to the log only. Clients do not see it.
    pub cause: Option<Box<str>>,
}

impl Error {
    /// A failure of something that the service relies on, which may pass.
    pub fn unavailable(service: &str, cause: impl Display) -> Self {
        let error = Code::Unavailable.because(format!("{service} is unavailable. Try again."));
        Self { cause: Some(cause.to_string().into()), ..error }
    }

    /// A failure that trying again will not cure.
    pub fn internal(cause: impl Display) -> Self {
        let error = Code::Internal.because("The server failed. Its log has the cause.");
        Self { cause: Some(cause.to_string().into()), ..error }
    }

    /// This failure, as told to a client whose posting it may or may not have stopped.
    pub fn leaves_unknown(&self, transaction_id: PostingId) -> Self {
        let message = format!(
            "Transaction {transaction_id} may or may not have been posted. \
             Send the same request with the same X-Idempotency key to find out; it will not post twice."
        );
        let error = Code::OutcomeUnknown.because(message);
        Self { transaction_id: Some(transaction_id), cause: Some(self.to_string().into()), ..error }
    }

    /// Whether the request is at fault, and not the server or a service.
    pub fn is_refusal(&self) -> bool {
        let (status, ..) = self.code.describe();
        status < 500
    }

    pub fn is_transient(&self) -> bool {
        self.code == Code::Unavailable
    }

    pub fn is_full_disk(&self) -> bool {
        self.message == FULL_DISK
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.cause {
            Some(cause) => write!(f, "{}: {cause}", self.message.split(". ").next().unwrap_or_default()),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

impl From<DbErr> for Error {
    fn from(error: DbErr) -> Self {
        match &error {
            DbErr::Exec(RuntimeErr::SqlxError(cause)) | DbErr::Query(RuntimeErr::SqlxError(cause)) => (&**cause).into(),
            DbErr::Conn(_) | DbErr::ConnectionAcquire(_) => Self::unavailable("The database", error),
            _ => Self::internal(error),
        }
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        (&error).into()
    }
}

impl From<&sqlx::Error> for Error {
    fn from(error: &sqlx::Error) -> Self {
        // PostgreSQL's `disk_full`, and SQLite's `FULL` and `IOERR_WRITE`, which a quota gives.
        let code = error.as_database_error().and_then(|error| error.code());
        if matches!(code.as_deref(), Some("53100" | "13" | "778")) {
            return Self { message: FULL_DISK.into(), ..Self::unavailable("The database", error) };
        }
        let is_about_data = match error {
            // SQLSTATE class 22 is "data exception". A kind other than `Other` is a violated constraint.
            sqlx::Error::Database(error) => {
                error.kind() != sqlx::error::ErrorKind::Other
                    || error.code().is_some_and(|code| code.len() == 5 && code.starts_with("22"))
            }
            sqlx::Error::Encode(_) | sqlx::Error::Decode(_) | sqlx::Error::ColumnDecode { .. } => true,
            _ => false,
        };
        if is_about_data { Self::internal(error) } else { Self::unavailable("The database", error) }
    }
}
