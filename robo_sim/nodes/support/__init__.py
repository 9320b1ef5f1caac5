"""The nodes' base class, arguments, messages and topics, and the controller's parts."""
