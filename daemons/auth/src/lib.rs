//! How daemons know who is calling. It may use wire, runtime and journal.
//!
//! | Module | Owns |
//! |---|---|
//! | `directory`, `accounts`, `principals` | which user a ServiceAccount or a Kerberos principal is |
//! | `book` | the journaled policy, tokens and keys |
//! | `keys` | block tokens, which DataNodes check by themselves |
//! | `guard`, `tokens`, `journal` | a master's use of all these |
//! | `http`, `webhdfs`, `control` | the doors |

mod accounts;
mod book;
mod control;
mod directory;
mod guard;
mod http;
mod journal;
mod keys;
mod principals;
mod tokens;
mod webhdfs;

mod proto {
    include!(concat!(env!("OUT_DIR"), "/howdah.book.v1.rs"));
}

use howdah_runtime::access::HOW_TO_LOG_IN;
use howdah_wire::{RemoteError, exception};

pub use self::{
    accounts::AccountIssuer,
    guard::{Guard, Homes, Issuer, use_kerberos},
    journal::without_secrets,
    keys::BlockKeys,
};

type Result<T, E = RemoteError> = std::result::Result<T, E>;

/// The refusal of a caller who has proved nothing.
pub fn unproved() -> RemoteError {
    denied(format!("This cluster needs proof of who you are. {HOW_TO_LOG_IN}"))
}

fn denied(message: impl Into<String>) -> RemoteError {
    RemoteError::new(exception::ACCESS_CONTROL, message)
}

/// `fault` completes "The token ...".
fn invalid_token(fault: impl std::fmt::Display) -> RemoteError {
    RemoteError::new(exception::INVALID_TOKEN, format!("The token {fault}. {HOW_TO_LOG_IN}"))
}
