//! Errors as Hadoop sends them: a Java class name and a message.

use std::borrow::Cow;

use serde_json::{Value, json};

/// Clients act on the exact class name; a subclass does not count.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct RemoteError {
    pub class: Cow<'static, str>,
    pub message: String,
}

impl RemoteError {
    /// `class` is one of [`exception`]'s.
    pub fn new(class: &'static str, message: impl Into<String>) -> Self {
        Self { class: Cow::Borrowed(class), message: message.into() }
    }

    pub fn is(&self, class: &str) -> bool {
        self.class == class
    }

    /// The body of an error in Hadoop's REST interfaces.
    pub fn to_json(&self) -> String {
        let fault = json!({"exception": self.simple_name(), "javaClassName": self.class, "message": self.message});
        json!({"RemoteException": fault}).to_string()
    }

    pub fn from_json(body: &[u8]) -> Option<Self> {
        let body: Value = serde_json::from_slice(body).ok()?;
        let field = |name| body["RemoteException"][name].as_str().map(String::from);
        Some(Self { class: field("javaClassName")?.into(), message: field("message")? })
    }

    /// The class without its package.
    pub fn simple_name(&self) -> &str {
        self.class.rsplit(['.', '$']).next().unwrap_or_default()
    }
}

/// The Java classes that we send or act on.
pub mod exception {
    macro_rules! classes {
        ($($package:literal { $($name:ident = $class:literal,)* })*) => {
            $($(pub const $name: &str = concat!($package, ".", $class);)*)*
        };
    }

    classes! {
        "java.io" {
            EOF = "EOFException",
            FILE_NOT_FOUND = "FileNotFoundException",
            IO = "IOException",
        }
        "java.lang" {
            ILLEGAL_ARGUMENT = "IllegalArgumentException",
            SECURITY = "SecurityException",
            UNSUPPORTED_OPERATION = "UnsupportedOperationException",
        }
        "org.apache.hadoop" {
            HADOOP_ILLEGAL_ARGUMENT = "HadoopIllegalArgumentException",
        }
        "org.apache.hadoop.fs" {
            FILE_ALREADY_EXISTS = "FileAlreadyExistsException",
            INVALID_PATH = "InvalidPathException",
            PARENT_NOT_DIRECTORY = "ParentNotDirectoryException",
            PATH_IS_NOT_DIRECTORY = "PathIsNotDirectoryException",
            PATH_IS_NOT_EMPTY_DIRECTORY = "PathIsNotEmptyDirectoryException",
        }
        "org.apache.hadoop.ha" {
            HEALTH_CHECK_FAILED = "HealthCheckFailedException",
        }
        "org.apache.hadoop.hdfs.protocol" {
            ACL = "AclException",
            ALREADY_BEING_CREATED = "AlreadyBeingCreatedException",
            MAX_DIRECTORY_ITEMS = "FSLimitException$MaxDirectoryItemsExceededException",
            NAME_QUOTA_EXCEEDED = "NSQuotaExceededException",
            PATH_COMPONENT_TOO_LONG = "FSLimitException$PathComponentTooLongException",
            RECOVERY_IN_PROGRESS = "RecoveryInProgressException",
            SNAPSHOT = "SnapshotException",
            SNAPSHOT_ACCESS_CONTROL = "SnapshotAccessControlException",
            SPACE_QUOTA_EXCEEDED = "DSQuotaExceededException",
            XATTR_NOT_FOUND = "XAttrNotFoundException",
        }
        "org.apache.hadoop.hdfs.server" {
            LEASE_EXPIRED = "namenode.LeaseExpiredException",
            NOT_REPLICATED_YET = "namenode.NotReplicatedYetException",
            REPLICA_NOT_FOUND = "datanode.ReplicaNotFoundException",
            SAFE_MODE = "namenode.SafeModeException",
        }
        "org.apache.hadoop.ipc" {
            NO_SUCH_METHOD = "RpcNoSuchMethodException",
            NO_SUCH_PROTOCOL = "RpcNoSuchProtocolException",
            RETRIABLE = "RetriableException",
            RPC_SERVER = "RpcServerException",
            STANDBY = "StandbyException",
            VERSION_MISMATCH = "RPC$VersionMismatch",
        }
        "org.apache.hadoop.security" {
            ACCESS_CONTROL = "AccessControlException",
            INVALID_TOKEN = "token.SecretManager$InvalidToken",
        }
    }
}
