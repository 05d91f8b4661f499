"""The constants that `clide post` and the chat service share."""

MAX_POST_LENGTH = 16_000

NO_CONVERSATION_MESSAGE = (
    "Only an agent that a chat message or a task started can post, and only while it runs."
    " Say it in your reply instead."
)
