"""The mutations of ordinary development, and the role of each input field, from GitHub's schema."""


def _split_names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Also allowed on the operator's own pull request from the project's fork to its parent.
PULL_REQUEST_AUTHOR_MUTATIONS = _split_names("""
    updatePullRequest closePullRequest reopenPullRequest updatePullRequestBranch
    convertPullRequestToDraft markPullRequestReadyForReview
    addComment updateIssueComment deleteIssueComment
    addPullRequestReviewThreadReply resolveReviewThread unresolveReviewThread
    requestReviews requestReviewsByLogin rerequestReviews
    addLabelsToLabelable removeLabelsFromLabelable
    addAssigneesToAssignable removeAssigneesFromAssignable replaceActorsForAssignable
""")
MUTATIONS = PULL_REQUEST_AUTHOR_MUTATIONS | _split_names("""
    createPullRequest mergePullRequest revertPullRequest
    enablePullRequestAutoMerge disablePullRequestAutoMerge enqueuePullRequest dequeuePullRequest
    markFileAsViewed unmarkFileAsViewed

    addPullRequestReview updatePullRequestReview submitPullRequestReview deletePullRequestReview
    dismissPullRequestReview addPullRequestReviewThread addPullRequestReviewComment
    updatePullRequestReviewComment deletePullRequestReviewComment requestCopilotCodeReview

    createIssue updateIssue closeIssue reopenIssue transferIssue pinIssue unpinIssue
    updateIssueIssueType setIssueFieldValue setIssueStatus unmarkIssueAsDuplicate
    addSubIssue removeSubIssue reprioritizeSubIssue addBlockedBy removeBlockedBy
    addRelatesTo removeRelatesTo addCloseIssueReferences removeCloseIssueReferences

    createDiscussion updateDiscussion closeDiscussion reopenDiscussion
    addDiscussionComment updateDiscussionComment deleteDiscussionComment
    markDiscussionCommentAsAnswer unmarkDiscussionCommentAsAnswer

    minimizeComment unminimizeComment pinIssueComment unpinIssueComment lockLockable unlockLockable
    addReaction removeReaction createLabel updateLabel deleteLabel clearLabelsFromLabelable

    createRef updateRef updateRefs deleteRef createCommitOnBranch mergeBranch
    createLinkedBranch deleteLinkedBranch rerequestCheckSuite
""")

# An input field that is in none of the sets below is denied. Projects belong to no repository.

# Ids of nodes that the mutation writes to. Each must be in a writable repository.
TARGET_ID_FIELDS = _split_names("""
    id repositoryId headRepositoryId targetRepositoryId refId linkedBranchId checkSuiteId
    subjectId assignableId labelableId lockableId
    pullRequestId pullRequestIds pullRequestReviewId pullRequestReviewCommentId
    pullRequestReviewThreadId threadId inReplyTo
    issueId issueCommentId parentIssueId subIssueId afterId beforeId blockingIssueId relatedIssueId
    duplicateIssueId duplicateId canonicalId discussionId commentId replyToId
""")
# These name a repository without an id.
REPOSITORY_NAME_FIELD, ISSUE_URL_FIELD = "repositoryNameWithOwner", "subIssueUrl"
# Input objects with fields of the sets above.
NESTED_FIELDS = _split_names("input branch stateInput agentAssignment")
# Content and attributes. What these ids name, such as a label or a user, is not modified.
DATA_FIELDS = _split_names("""
    actorIds assigneeIds assignees botIds teamIds userIds actorLogins botLogins teamSlugs userLogins
    categoryId issueFields issueType issueTypeId labelIds labels milestoneId statusId

    authorEmail base baseRef baseRefName body branchName classifier clientMutationId color comments
    commitBody commitHeadline commitMessage commitOID confidence content createLabelsIfMissing
    customAgent customInstructions description draft event expectedHeadOid fileChanges force head
    headRefName includeStack isSuggestion issueFieldUpdates issueTemplate jump line lockReason
    maintainerCanModify mergeMethod message name oid path position rationale reason refUpdates
    replaceParent resolutionReason reviewEffort side startLine startSide state stateReason
    subjectType suggest threads title union updateMethod value
""")
